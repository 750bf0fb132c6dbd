"""The options of each task and command. Their defaults live here, once; the CLI's flags are made from them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pex_gym.errors import PexError
from pex_gym.factors import FactorSetting
from pex_gym.settings import Settings, read_toml

#: Millimetres. Errors stop here, and a missing, NaN or infinite prediction has this error.
ERROR_CAP = 1000.0

Threshold = Literal["auto"] | Annotated[float, Field(gt=0, lt=ERROR_CAP)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
_Commas = BeforeValidator(
    lambda given: [part.strip() for part in given.split(",")] if isinstance(given, str) else given
)


class TaskConfig(Settings):
    """What is examined, and in what scene."""

    task: Any = "human-pose"
    """human-pose, or analytic: a quick stand-in with known modes."""
    target: Any = "blazepose"
    """The model: a built-in name, module:attr, file.py:attr, hf:NAME, a model file or a TOML description."""
    description: Any = None
    """A TOML file that declares the target's joints, units and input."""
    criterion: Literal["3d", "2d"] | None = None
    """The error that decides failure. By default 3d, or 2d for a model with no 3D output."""
    joints: Annotated[tuple[str, ...], _Commas] = ()
    """The joints to score, separated by commas. By default the limbs' and the head's that body and target share."""
    threshold: Threshold = "auto"
    """The error in mm above which a pose fails. auto is the ordinary 99th percentile, or the difficulty's if more."""
    skip_check: bool = False
    """Go on even if the target looks wrongly wired. Needs a numeric threshold."""
    baseline_samples: int = Field(2000, ge=1000, le=1_000_000)
    """Ordinary poses to score first."""
    difficulty: Literal["easy", "standard", "hard"] = "standard"
    """The paper's bounds on latents and rotation, and its sets of clothing and backgrounds."""
    factors: dict[str, FactorSetting] = Field(default_factory=dict)
    """NAME=SETTING, once for each factor of the scene: shape=search, light_intensity=0.3, blur=random:0:2."""
    backgrounds: Path | None = None
    """A folder of your own backgrounds."""
    occluders: Path | None = None
    """A folder of your own occluders; alpha is their outline."""
    textures: Path | None = None
    """A folder of your own clothing, as textures for the body's UV map."""
    body: Path | None = None
    """Your SMPL, SMPL-H or SMPL-X file (.npz or .pkl), in place of the open body."""
    uv_map: Path | None = None
    """That body's UV map (.obj or .npz)."""
    h36m_regressor: Path | None = None
    """That body's J_regressor_h36m.npy, to score the paper's 14 joints."""
    prior: Path | None = None
    """A VPoser checkpoint, or a prior from train-prior, in place of the open prior."""
    joint_range: int | None = Field(None, ge=1, le=100)
    """Narrow the joint limits to hold this percentage of the prior's training poses."""
    joint_limits: Path | None = None
    """A TOML file of your own joint limits, in degrees."""
    renderer: Any = "numba"
    """numba or pytorch3d."""
    workers: int | None = Field(None, ge=1, le=1024)
    """Threads; by default one for each usable core. Results do not depend on it."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """Where the torch models that pex loads are run: auto, cpu, cuda, cuda:N or mps."""

    @field_validator("factors")
    @classmethod
    def _check_factors(cls, factors: dict[str, FactorSetting]) -> dict[str, FactorSetting]:
        for name, setting in factors.items():
            setting.check(name)
        return factors

    @model_validator(mode="after")
    def _no_unchecked_threshold(self) -> Self:
        if self.skip_check and self.threshold == "auto":
            raise PexError(
                "--skip-check needs a number for --threshold: a wiring mistake would inflate an automatic one."
            )
        return self


_PATH_OPTIONS = (
    "target",
    "description",
    "backgrounds",
    "occluders",
    "textures",
    "body",
    "uv_map",
    "h36m_regressor",
    "prior",
    "joint_limits",
)


def _read_options(path: Path) -> dict[str, Any]:
    """Read a set-up file, in which a path is relative to the file."""
    options = read_toml(path)
    for key in _PATH_OPTIONS:
        if isinstance(value := options.get(key), str) and (path.parent / value.partition(":")[0]).exists():
            options[key] = str(path.parent / value)
    return options


class RunConfig(TaskConfig):
    """The options of every command that queries a target."""

    out: Path | None = None
    """A new folder for the results; by default one under runs/."""
    seed: Seed = 0
    """The same seed gives the same result."""
    env_config: Path | None = None
    """A TOML file of these options, such as those in envs/. Flags override it."""
    agent_config: Path | None = None
    """A second such file, for the searcher and the grower, such as those in agents/."""

    @classmethod
    def create(cls, **options: Any) -> Self:
        """Validate `options`, laid over the set-up files that they name."""
        merged: dict[str, Any] = {}
        files = [_read_options(Path(options[key])) for key in ("env_config", "agent_config") if options.get(key)]
        for layer in (*files, options):
            both = all(isinstance(source.get("factors"), dict) for source in (merged, layer))
            merged |= layer | ({"factors": merged["factors"] | layer["factors"]} if both else {})
        return super().create(**PRESETS.get(str(merged.get("preset")), {}) | merged)


PRESETS: dict[str, dict[str, Any]] = {"paper": {"agents": 320, "search": "reinforce-paper", "region": "sweep"}}


class CheckConfig(RunConfig):
    """Try a model on easy poses, and name any mistake in its wiring."""


class ExamineConfig(RunConfig):
    """Find the poses that break a model, and map the region around each."""

    preset: Literal["quick", "paper"] = "quick"
    """paper is 320 agents of reinforce-paper, then the paper's sweep: millions of queries."""
    agents: int = Field(16, ge=1, le=10_000)
    """Agents in the search. Each reports one failure mode at most."""
    budget: int | None = Field(None, ge=20, le=10**9)
    """The most queries for the search; by default 310 for each agent."""
    factor_budgets: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """NAME=SHARE of the agents and queries, for each searched factor alone and for "joint". Each is 1 by default."""
    search: Any = "reinforce"
    """The searcher: reinforce, reinforce-paper, scout, random, cma, cma-mae, ppo, sac, td3, a2c or module:Class."""
    search_options: dict[str, Any] = Field(default_factory=dict)
    """KEY=VALUE for the searcher."""
    region: Any = "inflate"
    """The region grower: inflate, sweep, none or module:Class."""
    region_options: dict[str, Any] = Field(default_factory=dict)
    """KEY=VALUE for the grower."""
    certificate_samples: int = Field(200, ge=10, le=100_000)
    """Fresh samples that certify and measure each region."""


class CompareConfig(ExamineConfig):
    """Examine several models at one threshold, and see whose failures transfer to whom."""

    target: Annotated[tuple[Any, ...], _Commas, Field(min_length=2, max_length=50)]
    """The models, separated by commas."""
    transfer_samples: int = Field(20, ge=1, le=10_000)
    """Fresh samples of each mode that every model is tried on."""


class BenchmarkConfig(RunConfig):
    """Rank searchers at an equal budget of queries, or region growers on the same modes."""

    search: Annotated[tuple[Any, ...], _Commas] = ()
    """The searchers, separated by commas: names, module:Class or TOML set-ups. By default scout,reinforce,random."""
    region: Annotated[tuple[Any, ...], _Commas] = ()
    """The region growers to rank instead, separated by commas."""
    search_options: dict[str, Any] = Field(default_factory=dict)
    """KEY=VALUE for every searcher."""
    region_options: dict[str, Any] = Field(default_factory=dict)
    """KEY=VALUE for every grower."""
    budget: int = Field(4000, ge=20, le=10**9)
    """Queries for each run of a searcher, confirmation included."""
    seeds: int = Field(5, ge=1, le=1000)
    """Runs of each, with seeds that count up from --seed. For growers, one mode a seed."""
    agents: int = Field(8, ge=1, le=10_000)
    """Agents, or copies of the environment, for the searchers that have them."""


class StudyConfig(ExamineConfig):
    """Examine a model at each level of one factor, at one threshold."""

    factor: str
    """shape, occlusion, rotation, lighting, clothing, background, skin, gender, joint-range, sample-count,
    crop or image-quality."""
    levels: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """NAME={OPTIONS}: your own levels, in place of the built-in ones. The first sets the threshold."""


class SavedRunConfig(Settings):
    """The options of the commands that put a model back into a saved run's scene."""

    run: Path | None = None
    """The folder of an examination."""
    target: Any = None
    """The model; by default the run's own, if that is built in."""
    description: Any = TaskConfig.model_fields["description"]
    workers: int | None = TaskConfig.model_fields["workers"]  # type: ignore[assignment]
    device: str = TaskConfig.model_fields["device"]  # type: ignore[assignment]


class ReplayConfig(SavedRunConfig):
    """Test a model on fresh samples from a run's regions. Exits with status 1 if it does not pass."""

    run: Path
    """The folder of an examination."""
    out: Path | None = RunConfig.model_fields["out"]  # type: ignore[assignment]
    seed: Seed = 0
    """Of the fresh samples."""
    mode: int | None = Field(None, ge=1)
    """Replay only the mode with this number."""
    samples: int = Field(50, ge=1, le=100_000)
    """For each mode."""
    max_failure_rate: float = Field(0.1, ge=0, le=1)
    """The share of samples that may fail."""
    max_rise: float = Field(0.05, ge=0)
    """The share by which the error on ordinary poses may rise."""
    budget: int = Field(1000, ge=20, le=10**9)
    """Queries for the fresh search."""


class ExploreConfig(SavedRunConfig):
    """Turn failures over by hand, on a local page."""

    out: Path | None = None
    """The folder for saved cases; by default cases/ in the run."""
    host: str = "127.0.0.1"
    """The address to listen on. The page has no password."""
    port: int = Field(8080, ge=1, le=65535)
    """The first port to try."""


class ReportConfig(Settings):
    """Build a run's report again from its saved files."""

    run: Path
    """The run's folder."""


class TrainPriorConfig(Settings):
    """Train a pose prior on your own motion capture."""

    mocap: Path
    """A folder of BVH or AMASS-style npz files."""
    out: Path = Path("prior.safetensors")
    """The new file."""
    steps: int = Field(12_000, ge=50, le=1_000_000)
    """Training steps of 256 poses."""
    seed: Seed = 0
    """Chooses the held-out subjects and seeds the training."""
