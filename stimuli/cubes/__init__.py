"""The family of Shepard-Metzler objects."""
