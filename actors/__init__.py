"""What is costly, scarce or unsafe, kept warm in Ray actors. Knows nothing of experiments."""
