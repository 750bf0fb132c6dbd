"""Record MediaPipe's own joints for `tests/data/person.png`, as the oracle for our BlazePose adapter.

MediaPipe's pins conflict with this package's, so run it in an environment of its own:

    pip install mediapipe==0.10.21
    python scripts/mediapipe_reference.py
"""

from pathlib import Path

import mediapipe
import numpy as np
from PIL import Image

folder = Path(__file__).parents[1] / "tests" / "data"
picture = np.array(Image.open(folder / "person.png"))
with mediapipe.solutions.pose.Pose(static_image_mode=True, model_complexity=1) as pose:
    found = pose.process(picture)
pairs = zip(found.pose_landmarks.landmark, found.pose_world_landmarks.landmark, strict=True)
rows = [(flat.x * picture.shape[1], flat.y * picture.shape[0], solid.x, solid.y, solid.z) for flat, solid in pairs]
np.savetxt(folder / "person_mediapipe.csv", rows, "%.4f", ",", header="x, y in pixels; world x, y, z in metres")
