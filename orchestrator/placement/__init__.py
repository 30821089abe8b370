"""Works out where each step runs and what it needs there: a lane, a worker, licence seats and money."""
