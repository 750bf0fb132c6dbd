"""Strike (with) a Pose's problem: the 6D poses of an object in which a classifier fails."""
