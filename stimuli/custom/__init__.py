"""Custom images, as a replacement for a rendered family."""
