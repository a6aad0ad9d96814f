"""The figures that all tasks share. A `draw_` function takes a title, and returns a figure with its caption."""
