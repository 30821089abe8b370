"""Steps that grade a reply against a truth. Each has a file of its own, so an edit re-scores only its users."""
