"""What the plans of version 1 and 2 leave unsaid. Anything newer would change their bytes."""

# The edition of the integer forms, if a plan names none.
FIRST_FORMS = 1
# What a plan repairs if it names no hazards. It never grows.
FIRST_HAZARDS = (
    "resize",
    "conv-transpose",
    "edge-pad",
    "average-pool",
    "depthwise",
    "pow",
    "softplus",
    "short-conv",
    "conv-tanh",
)
