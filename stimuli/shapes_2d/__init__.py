"""The families that have no depth: letters, polygons and custom 2D images."""
