"""What the schemas do not say: Spox's names and defaults, and the attributes that hold dtypes."""

import keyword
import re

FIRST_VERSIONS = {"": 17, "ai.onnx.ml": 3}

IRREGULAR_NAMES = {
    "CumSum": "cumsum",
    "IsInf": "isinf",
    "IsNaN": "isnan",
    "MatMul": "matmul",
    "MatMulInteger": "matmul_integer",
    "PRelu": "prelu",
    "QLinearConv": "qlinear_conv",
    "QLinearMatMul": "qlinear_matmul",
    "RMSNormalization": "rmsnormalization",
    "SVMClassifier": "svmclassifier",
    "SVMRegressor": "svmregressor",
    # These are newer than Spox 0.18.
    "GeGLU": "geglu",
    "GroupedMatMul": "grouped_matmul",
    "LogCumSumExp": "log_cumsum_exp",
    "SwiGLU": "swiglu",
}

# Words of onnxruntime's names, spelled as they are in the standard operators' functions.
_WORDS = {
    "c_dist": "cdist",
    "mat_mul": "matmul",
    "mo_e": "moe",
    "n_bits": "nbits",
    "n_gram": "ngram",
    "q_linear": "qlinear",
    "q_lo_ra": "qlora",
    "si_lu": "silu",
}

DTYPE_ATTRIBUTES = {
    "dtype",
    "output_datatype",
    "output_dtype",
    "output_type",
    "precision",
    "softmax_precision",
    "stash_type",
    "to",
}

# Variadic inputs that may be left out.
EMPTY_BY_DEFAULT = {("Loop", "v_initial"), ("SequenceMap", "additional_inputs")}

# onnx.reference fails on these attributes, so they are written only when they matter.
OMITTED_AT_DEFAULT = {("CastLike", "round_mode")}

# The annotation and the Attr class for each type of attribute.
ATTRIBUTE_KINDS = {
    "DTYPE": ("DTypeLike", "AttrDtype"),
    "FLOAT": ("Float", "AttrFloat32"),
    "FLOATS": ("Floats", "AttrFloat32s"),
    "GRAPH": ("GraphLike", "AttrGraph"),
    "INT": ("Int", "AttrInt64"),
    "INTS": ("Ints", "AttrInt64s"),
    "SPARSE_TENSOR": ("object", "AttrSparseTensor"),
    "STRING": ("str | Attr", "AttrString"),
    "STRINGS": ("Strings", "AttrStrings"),
    "TENSOR": ("TensorLike", "AttrTensor"),
    "TYPE_PROTO": ("Type | Attr", "AttrType"),
}


def snake_case(operator: str) -> str:
    """`LeakyRelu` as `leaky_relu`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", operator).lower()


def function_name(operator: str) -> str:
    """The name of the operator's function."""
    name = IRREGULAR_NAMES.get(operator)
    if name is None:
        name = re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], snake_case(operator))
    return name + "_" * keyword.iskeyword(name)


def alias(operator: str, domain: str) -> str | None:
    """The plain snake case, where that names the function too."""
    has_alias = operator == "CumSum" or domain == "com.microsoft"
    plain = snake_case(operator)
    return plain if has_alias and plain != function_name(operator) else None
