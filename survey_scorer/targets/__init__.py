"""From scores to stars: names, known planets, candidates, explanations and the report."""
