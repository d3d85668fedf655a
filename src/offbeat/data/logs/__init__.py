"""From a log's rows and columns to episodes."""
