"""Time the simulator and each interface beside its peer or floor, in one run. Prints Markdown tables.

    python benchmarks/speed.py [renderer] [objects] [runtimes] [classifiers] [queries] [everyday]
                               [stepping] [adapters] [commands]
    python benchmarks/speed.py gpu

The renderer's peer needs EGL and Mesa (on Debian: libegl1, libgl1-mesa-dri, libegl-dev, libgl-dev).
"""

import os
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
from commands import time_commands
from gpu import time_gpu
from renderers import time_objects, time_renderer
from timing import CORES, counted, examining, ordinary, rates, relative, table

import pex_gym
from pex_gym.agents.growing import Start, growing_regions
from pex_gym.agents.inflate import Inflate
from pex_gym.agents.reinforce import Reinforce
from pex_gym.compute.parallel import thread_map
from pex_gym.compute.placement import make_task
from pex_gym.core.config import TaskConfig
from pex_gym.core.task import TaskView
from pex_gym.search.search import Search
from pex_gym.targets.loading import load_classifier
from pex_gym.targets.pose.weights import fetch
from pex_gym.tasks.human_pose.paper.factors import FACTORS
from pex_gym.tasks.object_pose.config import DEFAULT_CLASSIFIER


def model_alone(task):
    """The floor: the network and nothing else, one call on each core at a time."""
    inputs = list(np.float32(task.pictures(*ordinary(task, 8)) / 255)[:, None]) * 12
    return lambda: len(thread_map(task.target.model.network, inputs, CORES))


def time_classifiers():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it sends usage statistics
    import onnxruntime
    import torch

    module, task = (
        load_classifier(DEFAULT_CLASSIFIER, device="cpu", in_torch=True).model,
        make_task(TaskConfig.create(mesh="mug", device="cpu")),
    )
    inputs, options = np.random.default_rng(0).random((16, 1, 3, 299, 299), np.float32), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    exported = torch.onnx.export(module, (torch.tensor(inputs[0]),), input_names=["x"], verbose=False).model_proto
    session, poses = onnxruntime.InferenceSession(exported.SerializeToString(), options), ordinary(task, 16)
    module = module.to(memory_format=torch.channels_last)
    jobs = {
        "OpenVINO": lambda: len(thread_map(task.target.model, inputs, CORES)),
        "ONNX Runtime": lambda: len(thread_map(lambda x: session.run(None, {"x": x}), inputs, CORES)),
        "torch": torch.no_grad()(lambda: len(module(torch.tensor(inputs[:, 0])))),
        "Whole queries, on OpenVINO": counted(task, lambda: task.evaluate(*poses)),
    }
    relative("Inception-v3", "Images a second", rates(jobs, 3))


def time_runtimes():
    from ai_edge_litert.interpreter import Interpreter

    task, local = make_task(TaskConfig.create(scene="paper")), threading.local()
    image = np.float32(task.pictures(*ordinary(task, 1)) / 255)

    def litert(_):
        if not hasattr(local, "model"):
            local.model = Interpreter(str(fetch("pose_landmark_full.tflite")), num_threads=1)
            local.model.allocate_tensors()
        local.model.set_tensor(local.model.get_input_details()[0]["index"], image)
        local.model.invoke()

    jobs = {
        "OpenVINO, without the mask head": model_alone(task),
        "LiteRT": lambda: len(thread_map(litert, range(96), CORES)),
    }
    relative("BlazePose full alone", "Images a second", rates(jobs))


def time_queries():
    task = make_task(TaskConfig.create(scene="paper"))
    varied = make_task(TaskConfig.create(scene="paper", factors=dict.fromkeys(FACTORS.keys() - {"pose"}, "random")))
    varied.pictures(*ordinary(varied, 400))  # makes every outfit and background
    one_core, batch, varied_batch = (
        make_task(TaskConfig.create(scene="paper", workers=1)),
        ordinary(task, 128),
        ordinary(varied, 128),
    )
    single = gymnasium.make("PoseExaminer-v0", task=task, threshold=999, probes=1)
    parallel = pex_gym.parallel_env(n_agents=40, task=task, threshold=999)
    vector = gymnasium.make_vec("PoseExaminer-v0", 40, task=task, threshold=999)
    boundary = gymnasium.make("PoseExaminerBoundary-v0", task=task, threshold=1, max_growth=0.001)
    for env in (single, parallel, vector):
        env.reset(seed=0)
    boundary.reset(seed=0, options={"centre": task.decode(np.zeros((1, 32)))[0]})
    centres = [mode.failure.centre for mode in Search(task, 200, 2000, 0, 4, 4).play(Reinforce()).modes]

    def phase_1(budget):
        return Search(task, 231, budget, 0, 16, 16).play(Reinforce()).task.queries

    def phase_2(grower, certificate):
        with growing_regions(task, grower, [Start(centre, 0) for centre in centres], 200, certificate) as regions:
            return sum(region.record.queries for region in regions)

    floor = model_alone(task)
    jobs = {
        "The model alone": floor,
        "Phase 1, on 500 queries": lambda: phase_1(500),
        "Phase 2, on 90 queries a mode": lambda: phase_2(Inflate(queries=60, samples=30), 30),
        "`Task.evaluate`, 128 poses": counted(task, lambda: task.evaluate(*batch)),
        "The same with every factor random": counted(varied, lambda: varied.evaluate(*varied_batch)),
        "The same with one worker": counted(one_core, lambda: one_core.evaluate(*batch)),
        "PettingZoo env, 40 agents": counted(
            task, lambda: [parallel.step(dict.fromkeys(parallel.agents, np.zeros(32))) for _ in range(3)]
        ),
        "Vector env, 40 copies": counted(task, lambda: [vector.step(np.zeros((40, 32))) for _ in range(3)]),
        "Boundary env, 50 samples": counted(task, lambda: [boundary.step(np.ones(126)) for _ in range(2)]),
        "`PoseExaminer-v0`, one probe": counted(task, lambda: [single.step(np.zeros(32)) for _ in range(64)]),
    }
    relative("Whole queries", "A second", rates(jobs, 5))
    jobs = {
        "The model alone": lambda: sum(floor() for _ in range(10)),
        "Phase 1, by `reinforce`": lambda: phase_1(5000),
        "Phase 2, by `inflate`": lambda: phase_2(Inflate(), 200),
    }
    relative("At an examination's sizes", "A second", rates(jobs))


def time_everyday():
    task = make_task(TaskConfig.create(scene="everyday"))
    task.pictures(*ordinary(task, 400))  # makes the outfits and places
    one_core = make_task(TaskConfig.create(scene="everyday", workers=1))
    batch = ordinary(task, 128)
    floor = model_alone(task)
    jobs = {
        "The model alone": floor,
        "`Task.evaluate`, 128 scenes": counted(task, lambda: task.evaluate(*batch)),
        "The same with one worker": counted(one_core, lambda: one_core.evaluate(*batch)),
        "One query at a time": counted(task, lambda: [task.evaluate(*(x[n, None] for x in batch)) for n in range(50)]),
    }
    relative("Queries in the everyday scene", "A second", rates(jobs, 11))
    jobs = {
        "The model alone": lambda: sum(floor() for _ in range(30)),
        "The default examination, from its survey to its report": examining(task),
    }
    relative("In the everyday scene", "Queries a second", rates(jobs, 3))


class Stopwatch(TaskView):
    """Adds up the time inside the task."""

    seconds = 0.0

    def timed(self, method, *arguments):
        start = time.perf_counter()
        result = method(*arguments)
        self.seconds += time.perf_counter() - start
        return result

    def decode(self, latents):
        return self.timed(self.inner.decode, latents)

    def evaluate(self, parameters, seeds):
        return self.timed(self.inner.evaluate, parameters, seeds)


def time_stepping():
    task, rows = Stopwatch(make_task(TaskConfig.create(scene="paper"))), []
    for count, steps in ((1, 150), (40, 8), (320, 2)):
        parallel = pex_gym.parallel_env(n_agents=count, task=task, threshold=999)
        vector = gymnasium.make_vec("PoseExaminer-v0", count, task=task, threshold=999)
        rows.append([str(count)])
        for env, actions in (
            (parallel, dict.fromkeys(parallel.possible_agents, np.zeros(32))),
            (vector, np.zeros((count, 32))),
        ):
            env.reset(seed=0)
            env.step(actions)
            task.seconds, start = 0.0, time.perf_counter()
            for _ in range(steps):
                env.step(actions)
            rows[-1].append(f"{(time.perf_counter() - start) / task.seconds - 1:.1%}")
    table(["Agents", "PettingZoo step, over its queries", "Vector step, over its queries"], rows)


def time_adapters():
    import torch
    from torchvision.models import resnet18

    network = torch.nn.Sequential(resnet18(num_classes=34), torch.nn.Unflatten(1, (17, 2))).eval()
    module, blazepose = pex_gym.Target(network, size=224), make_task(TaskConfig.create(scene="paper")).target
    pictures = np.random.default_rng(0).integers(0, 256, (16, 256, 256, 3), np.uint8)
    small, tensor, floats = pictures[:, :224, :224].copy(), torch.randn(16, 3, 224, 224), np.float32(pictures / 255)
    pairs = {
        "BlazePose full": (
            lambda: [blazepose.model.network(image[None]) for image in floats],
            lambda: blazepose(pictures),
        ),
        "ResNet-18 as an `nn.Module`": (torch.no_grad()(lambda: network(tensor)), lambda: module(small)),
    }
    rows = []
    for name, pair in pairs.items():
        bare, wrapped = rates({index: lambda job=job: job() is not None for index, job in enumerate(pair)}, 11).values()
        rows.append([name, f"{bare / wrapped - 1:.1%}"])
    table(["Model", "The adapter's time, over the model's"], rows)


SECTIONS = {
    "renderer": time_renderer,
    "objects": time_objects,
    "runtimes": time_runtimes,
    "classifiers": time_classifiers,
    "queries": time_queries,
    "everyday": time_everyday,
    "stepping": time_stepping,
    "adapters": time_adapters,
    "commands": time_commands,
    "gpu": time_gpu,
}

if __name__ == "__main__":
    sections = sys.argv[1:] or [name for name in SECTIONS if name != "gpu"]
    if len(sections) == 1:
        SECTIONS[sections[0]]()
    else:  # a process each: importing torch after Mesa has been loaded can crash
        for section in sections:
            subprocess.run([sys.executable, __file__, section], check=True)
