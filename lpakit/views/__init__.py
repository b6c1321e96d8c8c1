"""What a notebook shows: explorers and their controls, the choice of a model, and exercises."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    explorer=["explore", "Explorer"],
    claims=["claim"],
    controls=["slider", "choice", "toggle", "textbox", "textarea"],
    exercise=["Exercise"],
    track=["TrackExercise"],
    live=["ModelChooser", "name_of"],
    remembering=["remembered", "per_model", "in_parts"],
    upload=["Upload"],
    working=["progress"],
)
