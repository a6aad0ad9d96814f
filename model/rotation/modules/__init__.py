"""The rotation network and its three modules. The attribute names of every module are tensor keys in weights files."""
