"""Read a view as one row per patient and one uniquely named column per feature."""
