"""What is shown: geometry, the renderer, banks and trial lists."""
