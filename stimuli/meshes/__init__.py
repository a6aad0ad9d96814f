"""The family of custom meshes."""
