"""Validated settings, and the table of architectures. docs/configs.md describes every setting."""

from detect.config.loading import DEFAULT_CLASSIFIER as DEFAULT_CLASSIFIER
from detect.config.loading import DEFAULT_CONFIG as DEFAULT_CONFIG
from detect.config.loading import Config as Config
from detect.config.loading import config_names as config_names
from detect.config.loading import load_config as load_config
from detect.config.loading import named_configs_digest as named_configs_digest
from detect.config.settings import ModelSettings as ModelSettings
from detect.config.settings import TrainingSettings as TrainingSettings
