"""Tables, figures and one HTML page from a study or a run."""
