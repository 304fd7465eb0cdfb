"""Report sections common to all studies: patient flow, Table 1, the Cox table and the methods."""
