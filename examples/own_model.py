"""Three kinds of `nn.Module`, declared for examination. From the shell:

pex examine --target examples/own_model.py:target_3d
"""

from stand_ins import Joints, Keypoints, Regressor  # your own networks go here

import pex_gym

target_2d = pex_gym.Target(Keypoints(), outputs="keypoints2d", joints="coco-17", size=256)
target_3d = pex_gym.Target(Joints(), outputs="joints3d", joints="coco-17", size=256, units="mm", axes="x,-y,-z")
target_smpl = pex_gym.Target(Regressor(), outputs="smpl", size=256)
