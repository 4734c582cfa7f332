"""What a star's radial velocities say about a giant planet or a stellar companion."""
