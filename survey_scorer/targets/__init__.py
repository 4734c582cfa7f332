"""From stars to a target list: candidates, selection, exports and the explanation of a star."""
