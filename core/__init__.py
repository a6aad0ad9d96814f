"""The lowest layer: errors, files, settings, table parsing, and the record that describes a task."""
