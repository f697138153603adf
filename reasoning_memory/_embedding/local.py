"""The default embedder: MiniLM on onnxruntime, loaded on first use and shared by the process.

Its revision is pinned, and onnxruntime's telemetry is turned off.
"""

import asyncio
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

from .._model.errors import describe
from .._model.values import one_line
from .._runtime import forking
from .._runtime.cores import usable_cores
from .._runtime.threads import Worker, in_thread
from .absence import hub_cache
from .english import is_readable
from .errors import EmbedderDownError, ModelMissingError

T = TypeVar("T")

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Pinned, since a changed model would give other vectors under the same name.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_MODEL_FILE = "onnx/model_quantized.onnx"
# The first release used this file of the same model. The vectors of the two can be searched together.
FULL_PRECISION_FILE = "onnx/model.onnx"
_MAX_TOKENS = 256
_MAX_THREADS = 8


class LocalEmbedder:
    """Runs a text on each usable core. onnxruntime gets no threads of its own, so a forked child can use the model."""

    name = "all-MiniLM-L6-v2"
    dimensions = 384

    @property
    def loaded(self) -> bool:
        """Whether it can embed at once."""
        return _load.cache_info().currsize > 0 and not forking.exiting()

    async def embed(self, texts: Sequence[str]) -> Any:
        """Gives an array with a row for each text."""
        workers = _workers()
        if not self.loaded:
            await run_on(workers[0], _import_libraries)
            await in_thread(_download)
        model = await run_on(workers[0], _load)

        import numpy as np

        vectors = np.empty((len(texts), self.dimensions), np.float32)
        remaining = enumerate(texts)

        async def take_texts(worker: Worker) -> None:
            for row, text in remaining:
                vectors[row] = await run_on(worker, partial(model.vector_of, text))

        await asyncio.gather(*map(take_texts, workers))
        return vectors

    async def can_read(self, text: str) -> bool:
        """False if the text is not in English. The model must be loaded."""
        return is_readable(text, _load().has_token)


class Model:
    """The network and its tokenizer. Any number of threads may use it at once."""

    def __init__(self, model_path: str, tokenizer_path: str) -> None:
        # Official builds report to Microsoft unless this is set before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
        except ImportError as error:
            raise ModelMissingError(
                f"The embedding model needs onnxruntime, which could not be imported ({one_line(str(error), 200)})."
            ) from error

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])
        self._tokenizer = _load_tokenizer(tokenizer_path)

    def vector_of(self, text: str) -> Any:
        """One text at a time: the int8 network scales by its whole input, so a batch would change each vector."""
        import numpy as np

        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        by_token = self._session.run(None, inputs)[0][0]
        return by_token.mean(axis=0)

    def has_token(self, word: str) -> bool:
        """Whether the vocabulary has the word whole."""
        return len(self._tokenizer.encode(word).ids) == len(self._tokenizer.encode("").ids) + 1


@forking.once_per_process
def _workers() -> list[Worker]:
    return [Worker("reasoning-memory-embedder") for _ in range(min(usable_cores(), _MAX_THREADS))]


async def run_on(worker: Worker, job: Callable[[], T]) -> T:
    """Runs a job of a model's on the worker, unless the program is exiting."""

    def unless_exiting() -> T:
        # A thread that the interpreter cuts off inside onnxruntime aborts the process.
        if forking.exiting():
            raise EmbedderDownError("The embedding model cannot run while the program is exiting.")
        return job()

    return await worker.run(unless_exiting)


def _import_libraries() -> None:
    """On a worker, which a fork waits for. A child that is forked in mid-import hangs on that module for good."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import numpy  # noqa: F401

    if not is_downloaded():
        import huggingface_hub.file_download  # noqa: F401


def is_downloaded() -> bool:
    """Whether the model can be loaded with no network."""
    return bool(_cached(_MODEL_FILE) and _cached("tokenizer.json"))


def fetch(file: str) -> str:
    """The path of one of the model's files, which is downloaded unless the cache has it."""
    if path := _cached(file):
        return path

    from huggingface_hub import hf_hub_download

    try:
        return str(hf_hub_download(_REPOSITORY, file, revision=_REVISION))
    except Exception as error:
        raise ModelMissingError(
            f"The embedding model {_REPOSITORY} could not be downloaded from huggingface.co "
            f"({one_line(describe(error), 200)}). Recording works without it; search by meaning needs it once."
        ) from error


def _cached(file: str) -> str | None:
    """The cache's layout is documented. Its library takes as long to import as the model takes to load."""
    path = hub_cache() / f"models--{_REPOSITORY.replace('/', '--')}" / "snapshots" / _REVISION / file
    return str(path) if os.path.isfile(path) else None


@cache
def _download() -> tuple[str, str]:
    tokenizer_path = fetch("tokenizer.json")
    try:
        return fetch(_MODEL_FILE), tokenizer_path
    except EmbedderDownError:
        # A machine with no network, where the first release could search, still can.
        if older_path := _cached(FULL_PRECISION_FILE):
            return older_path, tokenizer_path
        raise


@cache
def _load() -> Model:
    return Model(*_download())


def _load_tokenizer(path: str) -> Any:
    """The file asks for padding and a cut at 128 tokens, and both are overridden."""
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_file(path)
    # Release 1.0 changed the API, and transformers and litellm still need a release before it.
    if tokenizers.__version__.startswith("0."):
        tokenizer.enable_truncation(_MAX_TOKENS)
        tokenizer.no_padding()
        return tokenizer
    tokenizer.truncation = tokenizers.Truncation(_MAX_TOKENS)
    tokenizer.padding = None
    return tokenizer.compile()
