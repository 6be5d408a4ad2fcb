"""How many trials a search can afford."""

from jaxbai.engine.game import Game
from jaxbai.engine.tiles import tile_size, tiles_abreast

_EASY_WORK = {"counts": 500, "steps": 125}  # per trial; harder games get fewer trials
_MOST_ROOM = 32  # which is also about how many attacks are measured side by side


def affordable(game: Game, trials: int, least: int) -> int:
    """`trials`, halved until a costly game takes about as long as the paper's."""
    work = int(game.horizon) if game.engine == "steps" else game.arms * max(1, game.phases)
    while work > _EASY_WORK[game.engine] and trials >= 2 * least:
        work, trials = work // 2, trials // 2
    return trials


def race_trials(game: Game, batches: int) -> int:
    """The trials for each attack in a round of a race. Fewer than a tile would save nothing."""
    tile = tile_size(game)
    return max(tile, batches * affordable(game, 4_096, min(tile, 512)) * _room(game))


def training_trials(game: Game) -> int:
    """The trials for each step of training."""
    trials = affordable(game, 2_048, 64 if game.slow_trials else 256)
    return min(trials, tile_size(game)) * _room(game)


def _room(game: Game) -> int:
    """How many times a CPU's trials an accelerator needs to be kept busy by a search."""
    return max(1, min(_MOST_ROOM, tiles_abreast(game) // _MOST_ROOM))
