"""PoseExaminer's problem: the poses and scenes in which a human pose estimator fails."""
