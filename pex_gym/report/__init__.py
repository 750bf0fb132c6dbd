"""Self-contained HTML reports, built from saved runs alone."""
