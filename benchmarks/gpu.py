"""Time whole queries on a GPU, beside the model alone, the simulator on the host, and the CPU alone."""

import copy

import gymnasium
import numpy as np
from timing import CORES, counted, ordinary, rates, relative

from pex_gym.compute.placement import make_task
from pex_gym.core.config import TaskConfig


def evaluating(task, count, calls=1):
    batch = ordinary(task, count)
    return counted(task, lambda: [task.evaluate(*batch) for _ in range(calls)])


def on_host(task):
    other = copy.copy(task)
    other.gpu_stage = None
    return other


def time_gpu(target="blazepose"):
    import torch

    paper = make_task(TaskConfig.create(scene="paper", target=target, device="cuda"))
    everyday = make_task(TaskConfig.create(scene="everyday", target=target, device="cuda"))
    values = paper.values(*ordinary(paper, 128))
    images = paper.gpu_stage.draw(paper.gpu_stage.pose(values), values)
    vector = gymnasium.make_vec("PoseExaminer-v0", 320, task=paper, threshold=999)
    vector.reset(seed=0)

    jobs = {"The model alone": lambda: sum(len(paper.target(images)["detected"]) for _ in range(8))}
    for name, task in (("Paper's scene", paper), ("Everyday scene", everyday)):
        jobs[f"{name}, 2,048 a call"] = evaluating(task, 2048)
        jobs[f"{name}, 16 a call"] = evaluating(task, 16, 8)
        jobs[f"{name}, 1,024 a call, simulated on the host"] = evaluating(on_host(task), 1024)
        jobs[f"{name}, 16 a call, simulated on the host"] = evaluating(on_host(task), 16, 8)
        on_cpu = make_task(task.config.changed(device="cpu"))
        jobs[f"{name}, 512 a call, on the CPU"] = evaluating(on_cpu, 512)
        jobs[f"{name}, 16 a call, on the CPU"] = evaluating(on_cpu, 16, 8)
    jobs["Vector env, 320 copies"] = counted(paper, lambda: [vector.step(np.zeros((320, 32))) for _ in range(3)])
    relative(f"{torch.cuda.get_device_name()}, {CORES} cores", "Queries a second", rates(jobs, 3))

    gaps = np.abs(images.numpy(force=True) - 1.0 * paper.stage.draw(paper.stage.pose(values), values)).max(axis=3)
    print(f"Pixels unlike the CPU's: {np.mean(gaps > 0):.4%}; by more than 1 of 255: {np.mean(gaps > 1):.4%}.")
