"""Steps in tables, on disk and in batches."""
