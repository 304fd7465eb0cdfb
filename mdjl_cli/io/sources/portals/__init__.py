"""Read the downloads of data portals."""
