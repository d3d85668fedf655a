"""Other programs' files, to named columns and back."""
