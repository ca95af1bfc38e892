"""A config is a short YAML file: one of ours by name, or the user's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import SerializeAsAny, ValidationError, field_validator

from detect.config.registry import Architecture, find_architecture
from detect.config.settings import ModelSettings, Settings, TrainingSettings
from detect.core.errors import LesionError
from detect.core.paths import StrPath, packaged_folder
from detect.core.text import read_text

DEFAULT_CONFIG, DEFAULT_CLASSIFIER = "resnet34-cbam", "mobilenetv2"
_NAMING = ("classifier", "detector")  # the settings that name an architecture; the first wins
Section = Mapping[str, Any]


class Config(Settings):
    name: str
    model: SerializeAsAny[ModelSettings]
    training: TrainingSettings = TrainingSettings()

    @field_validator("model", mode="before")
    @classmethod
    def _as_its_architecture(cls, section: Any) -> Any:
        return settings_class(section).model_validate(section) if type(section) is dict else section

    @property
    def architecture(self) -> Architecture:
        return find_architecture(self.model.architecture)

    def changed(self, **settings: Any) -> Config:
        """A copy with other values for some settings of either section."""
        training = {
            name: settings.pop(name) for name in TrainingSettings.model_fields if name in settings
        }
        return _validated(Path(self.name), {"model": settings, "training": training}, base=self)


def settings_class(section: Section) -> type[ModelSettings]:
    """That of the architecture which a section `model` names."""
    return find_architecture(str(section.get("classifier") or section.get("detector"))).settings


def config_names() -> list[str]:
    return sorted(path.stem for path in packaged_folder("configs").glob("*.yaml"))


def named_configs_digest() -> str:
    """Changes when a release changes any of our configs."""
    text = "".join(load_config(name).model_dump_json() for name in config_names())
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def load_config(config: StrPath | Config) -> Config:
    """A config by name or from a file, which changes its `base`, by default `resnet34-cbam`."""
    if isinstance(config, Config):
        return config
    is_ours = str(config) in config_names()
    path = packaged_folder("configs") / f"{config}.yaml" if is_ours else Path(config)
    if not path.is_file():
        names = ", ".join(config_names())
        raise LesionError(f"{config}: no such config. Give a YAML file, or one of: {names}")
    content = _read(path)
    if is_ours and "base" not in content:
        return _validated(path, content, base=None)
    if (base := content.pop("base", DEFAULT_CONFIG)) not in config_names():
        raise LesionError(f"{path}: base '{base}' is not one of: {', '.join(config_names())}")
    return _validated(path, content, load_config(base))


def _read(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise LesionError(f"{path}: broken YAML ({' '.join(str(error).split())})") from error
    if not isinstance(content, dict) or not all(
        isinstance(content.get(section) or {}, dict) for section in ("model", "training")
    ):
        raise LesionError(f"{path}: expected the sections 'model' and 'training'")
    return content


def _validated(path: Path, content: Section, base: Config | None) -> Config:
    inherited = base.model_dump() if base else {"model": {}, "training": {}}
    training = {**inherited["training"], **(content.get("training") or {})}
    try:
        model = _model_section(inherited["model"], content.get("model") or {})
    except LesionError as error:
        raise LesionError(f"{path}: {error}") from error
    name = base.name if base and path == Path(base.name) else path.stem
    try:
        return Config.model_validate(
            {"name": name, **content, "model": model, "training": training}
        )
    except ValidationError as error:
        problems = (_explained(problem, model) for problem in error.errors())
        raise LesionError(f"{path}: {'; '.join(problems)}") from error


def _model_section(inherited: Section, changes: Section) -> dict[str, Any]:
    """With another architecture than the base's, the settings that the two share are inherited."""
    naming = changes if any(map(changes.get, _NAMING)) else inherited
    known = settings_class(naming).model_fields
    section = {name: value for name, value in inherited.items() if name in known}
    for name, value in changes.items():
        # Switching off what an architecture lacks asks for nothing that it won't do.
        if name in known or not (value is None or value is False):
            section[name] = value
    return section


def _explained(problem: Any, model: Section) -> str:
    setting = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{setting}: {problem['msg']}"
    sections = {
        "model": settings_class(model).model_fields,
        "training": TrainingSettings.model_fields,
    }
    known = ", ".join(sections.get(problem["loc"][0], ("base", *sections)))
    architecture = model.get("classifier") or model.get("detector")
    whose = f" for {architecture}" if problem["loc"][0] == "model" else ""
    return f"unknown setting '{setting}'{whose} (known: {known})"
