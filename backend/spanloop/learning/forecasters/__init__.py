"""Forecasters: how much of the next batch each expert has earned, and how the batch is filled."""

import math

from spanloop.learning.forecasters.bandits import EXP3, EXP4
from spanloop.learning.forecasters.base import Forecaster
from spanloop.learning.forecasters.ewaf import EWAF, PaperEWAF
from spanloop.settings import Settings


def make_forecaster(settings: Settings) -> Forecaster:
    rounds = settings.budget and math.ceil(settings.budget / settings.batch)
    forecasters = {"ewaf": EWAF(), "paper": PaperEWAF(rounds), "exp3": EXP3(rounds), "exp4": EXP4(settings.budget)}
    return forecasters[settings.forecaster]
