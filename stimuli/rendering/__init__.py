"""The renderer of cubes, which needs no GL context."""
