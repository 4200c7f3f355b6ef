"""Runs one engine in this process for `loadline batch`, and times its tokens.

With a library's name as its argument, this script prints the packages that are missing. Without an
argument, it reads one JSON value from each line and answers it. The first value says what to load,
and each later one is a list of request bodies. The answers hold only counts and times, from which
loadline computes the metrics.
"""

from __future__ import annotations

import inspect
import json
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol, TextIO

Json = dict[str, Any]

PACKAGES = {
    "transformers": ["transformers", "torch"],
    "vllm": ["vllm"],
    "minivllm": ["myvllm", "transformers", "torch"],
}
SAMPLING = {"temperature", "top_p", "top_k"}
OTHER_FIELDS = {
    *("model", "stream", "stream_options", "max_tokens", "max_completion_tokens", "ignore_eos"),
    *("prompt", "messages", "tools", "chat_template_kwargs"),
}
# How long an idle engine gets to clean up before its process is killed.
GRACE_S = 5.0


@dataclass
class Load:
    library: str
    model: str
    options: Json
    # The longest prompt plus its reply, in tokens. It is an estimate without the chat template.
    longest: int
    largest_batch: int


@dataclass
class Request:
    ids: list[int]
    max_tokens: int
    ignore_eos: bool
    sampling: Json


@dataclass
class Reply:
    input_tokens: int
    output_tokens: int = 0
    cached_tokens: int | None = None
    # The seconds from the submission to each token. vLLM gives only the first and the last.
    times: list[float] = field(default_factory=list)

    def add_token(self, at: float) -> None:
        self.output_tokens += 1
        self.times.append(at)


class Clock:
    """Counts seconds from `start`. It uses `time.monotonic`, as vLLM's timestamps do."""

    def __init__(self) -> None:
        self.cuda = import_module("torch").cuda
        self.zero = 0.0

    def start(self) -> None:
        self.zero += self.read()

    def read(self) -> float:
        # CUDA kernels run asynchronously, so the GPU must finish before the time is read.
        if self.cuda.is_initialized():
            self.cuda.synchronize()
        return time.monotonic() - self.zero


class Engine(Protocol):
    tokenizer: Any
    description: str
    settings: Json

    def generate(self, requests: list[Request], clock: Clock) -> list[Reply]:
        """Runs one batch. It must start the clock just before it submits the requests."""


def describe(device: str, *packages: str) -> str:
    versions = [f"{name} {import_module(name).__version__}" for name in (*packages, "torch")]
    return f"{', '.join(versions)}, on {device}"


class Transformers:
    """Runs a batch as one padded `generate`. Options other than `device` go to `from_pretrained`."""

    def __init__(self, load: Load) -> None:
        self.torch, self.library = import_module("torch"), import_module("transformers")
        options = dict(load.options)
        device = options.pop("device", "cuda" if self.torch.cuda.is_available() else "cpu")
        self.tokenizer = self.library.AutoTokenizer.from_pretrained(
            load.model, **{key: options[key] for key in {"revision", "token"} & options.keys()}
        )
        self.model = self.library.AutoModelForCausalLM.from_pretrained(load.model, **options)
        if "device_map" not in options:
            self.model.to(device)
        # `after_each_token` ends the replies, since each has its own length and `ignore_eos`.
        eos = self.model.generation_config.eos_token_id
        self.eos_tokens = set(eos if isinstance(eos, list) else [eos])
        self.model.generation_config.eos_token_id = None
        self.description = describe(str(self.model.device), "transformers")
        self.settings: Json = {"dtype": str(self.model.dtype).removeprefix("torch.")}

    def generate(self, requests: list[Request], clock: Clock) -> list[Reply]:
        width = max(len(request.ids) for request in requests)
        replies = [Reply(len(request.ids)) for request in requests]
        done = [False] * len(requests)

        def padded(rows: list[list[int]]) -> Any:
            rows = [[0] * (width - len(row)) + row for row in rows]
            return self.torch.tensor(rows, device=self.model.device)

        # A finished row stays in the batch. Its later tokens are padding, and are not counted.
        def after_each_token(ids: Any, *_: Any, **__: Any) -> Any:
            at = clock.read()
            for row, (token, request) in enumerate(zip(ids[:, -1].tolist(), requests, strict=True)):
                if not done[row]:
                    replies[row].add_token(at)
                    has_ended = token in self.eos_tokens and not request.ignore_eos
                    done[row] = has_ended or replies[row].output_tokens >= request.max_tokens
            return self.torch.tensor(done, device=ids.device)

        sampling = requests[0].sampling
        if sampling:
            is_greedy = sampling.get("temperature") == 0
            sampling = {"do_sample": False} if is_greedy else {"do_sample": True, **sampling}
        arguments = {
            "input_ids": padded([request.ids for request in requests]),
            "attention_mask": padded([[1] * len(request.ids) for request in requests]),
            "max_new_tokens": max(request.max_tokens for request in requests),
            "stopping_criteria": self.library.StoppingCriteriaList([after_each_token]),
        }
        clock.start()
        self.model.generate(**arguments, **sampling)
        return replies


class Vllm:
    """Runs a batch with vLLM's offline `LLM` class, which takes the options."""

    def __init__(self, load: Load) -> None:
        # vLLM records a reply's times only if its statistics are enabled.
        options = {**load.options, "disable_log_stats": False}
        self.llm = import_module("vllm").LLM(load.model, **options)
        self.tokenizer = self.llm.get_tokenizer()
        config = self.llm.llm_engine.vllm_config
        self.description = describe(str(config.device_config.device_type), "vllm")
        self.settings: Json = {
            "dtype": str(config.model_config.dtype).removeprefix("torch."),
            "enforce_eager": config.model_config.enforce_eager,
            "max_model_len": config.model_config.max_model_len,
            "max_num_seqs": config.scheduler_config.max_num_seqs,
            "max_num_batched_tokens": config.scheduler_config.max_num_batched_tokens,
            "block_size": config.cache_config.block_size,
            "gpu_memory_utilization": config.cache_config.gpu_memory_utilization,
        }

    def generate(self, requests: list[Request], clock: Clock) -> list[Reply]:
        def parameters(request: Request) -> Any:
            given = self.llm.llm_engine.model_config.get_diff_sampling_param() | request.sampling
            given |= {"max_tokens": request.max_tokens, "ignore_eos": request.ignore_eos}
            # Detokenizing is off for fairness, because the other engines do not do it.
            return import_module("vllm").SamplingParams(**given, detokenize=False)

        prompts = [{"prompt_token_ids": request.ids} for request in requests]
        sampling = [parameters(request) for request in requests]
        clock.start()
        outputs = self.llm.generate(prompts, sampling, use_tqdm=False)
        end = clock.read()
        replies = []
        for output in outputs:
            stamps = (output.metrics.first_token_ts, output.metrics.last_token_ts)
            times = [stamp - clock.zero for stamp in stamps]
            if not 0 <= times[0] <= times[1] <= end:
                raise RuntimeError("vLLM's times are not by this machine's monotonic clock")
            counts = len(output.prompt_token_ids), len(output.outputs[0].token_ids)
            replies.append(Reply(*counts, output.num_cached_tokens, times))
        return replies


class MiniVllm:
    """Runs miniVLLM's `LLMEngine` step by step. The options are keys of its configuration."""

    # The options by which miniVLLM's worker processes find each other. loadline never sets them.
    WORKER_KEYS = ("distributed_init_method", "shared_memory_name", "shared_memory_size")

    def __init__(self, load: Load) -> None:
        torch = import_module("torch")
        if not torch.cuda.is_available():
            raise RuntimeError("miniVLLM needs CUDA, and this PyTorch finds no GPU")
        # Other versions have other configuration keys, and some run on random weights.
        scheduler = import_module("myvllm.engine.scheduler").Scheduler
        if "max_model_length" not in inspect.signature(scheduler).parameters:
            raise RuntimeError(
                "this version of miniVLLM is not supported; "
                "install commit ee950af of github.com/KevinWu8192/MinivLLM-Fixed"
            )
        architecture = self.architecture(load.model)
        # miniVLLM silently ends a reply at this length, and cannot split a longer prefill.
        default_length = min(2 * load.longest + 256, architecture["max_position"])
        length = load.options.get("max_model_length", default_length)
        self.settings: Json = {
            "dtype": "bfloat16",
            "enforce_eager": True,
            "max_model_length": length,
            "max_num_sequences": load.largest_batch,
            "max_num_batched_tokens": max(length, 4096),
            "block_size": 256,
            "gpu_memory_utilization": 0.9,
            "world_size": 1,
        }
        # miniVLLM ignores an unknown key, so each of its values would measure the same engine.
        if unknown := load.options.keys() - {*self.settings, *architecture, *self.WORKER_KEYS}:
            known = ", ".join(self.settings)
            raise ValueError(f"miniVLLM has no option {min(unknown)}; use one of {known}")
        self.settings |= {key: load.options[key] for key in self.settings if key in load.options}
        self.is_length_estimated = "max_model_length" not in load.options
        config = {**architecture, **self.settings, **load.options}
        self.engine = import_module("myvllm.engine.llm_engine").LLMEngine(config)
        # The cached tokens of each sequence's first prefill, by the sequence's id.
        self.cached_tokens: dict[int, int] = {}
        self.record_cached_tokens()
        self.tokenizer = self.engine.tokenizer
        self.description = "miniVLLM, " + describe(torch.cuda.get_device_name())

    def record_cached_tokens(self) -> None:
        """Makes each step save its cached tokens, which miniVLLM resets when a sequence ends."""
        postprocess = self.engine.scheduler.postprocess

        def record_and_postprocess(sequences: list[Any], tokens: list[int]) -> None:
            for sequence in sequences:
                self.cached_tokens.setdefault(sequence.seq_id, sequence.num_cached_tokens)
            postprocess(sequences, tokens)

        self.engine.scheduler.postprocess = record_and_postprocess

    @staticmethod
    def architecture(model: str) -> Json:
        """The model's dimensions, which miniVLLM does not read from the checkpoint.

        Some values have two keys, because miniVLLM's Qwen and its Llama name them differently.
        """
        if Path(model).name not in ("Qwen3-0.6B", "Llama-3.2-1B-Instruct"):
            raise ValueError("miniVLLM runs only Qwen3-0.6B and Llama-3.2-1B-Instruct")
        config = import_module("transformers").AutoConfig.from_pretrained(model).to_dict()
        rope = config.get("rope_theta") or config["rope_parameters"]["rope_theta"]
        same_keys = (
            "vocab_size",
            "hidden_size",
            "head_dim",
            "intermediate_size",
            "tie_word_embeddings",
        )
        return {
            **{key: config[key] for key in same_keys},
            **dict.fromkeys(("num_heads", "num_qo_heads"), config["num_attention_heads"]),
            **dict.fromkeys(("qkv_bias", "has_attn_bias"), config["attention_bias"]),
            **dict.fromkeys(("base", "rope_base"), rope),
            **dict.fromkeys(
                ("max_position", "max_position_embeddings"), config["max_position_embeddings"]
            ),
            "model_name_or_path": model,
            "num_kv_heads": config["num_key_value_heads"],
            "num_layers": config["num_hidden_layers"],
            "rms_norm_epsilon": config["rms_norm_eps"],
            "ffn_bias": config.get("mlp_bias", False),
            "scale": 1,
        }

    def generate(self, requests: list[Request], clock: Clock) -> list[Reply]:
        def to_sequence(request: Request) -> Any:
            if request.sampling.keys() - {"temperature"}:
                raise ValueError("miniVLLM samples by temperature alone")
            length, limit = len(request.ids) + request.max_tokens, self.settings["max_model_length"]
            if self.is_length_estimated and length > limit:
                raise ValueError(
                    f"a prompt and its reply need {length} tokens, but max_model_length is {limit}; "
                    "raise it with --engine-option"
                )
            parameters = import_module("myvllm.sampling_parameters").SamplingParams(
                max_tokens=request.max_tokens, ignore_eos=request.ignore_eos, **request.sampling
            )
            return import_module("myvllm.engine.sequence").Sequence(
                request.ids, self.settings["block_size"], parameters
            )

        sequences = [to_sequence(request) for request in requests]
        replies = [Reply(len(request.ids)) for request in requests]
        clock.start()
        for sequence in sequences:
            self.engine.scheduler.add_sequence(sequence)
        while not self.engine.scheduler.is_finished():
            self.engine.step()
            at = clock.read()
            for sequence, reply in zip(sequences, replies, strict=True):
                if sequence.num_completion_tokens > reply.output_tokens:
                    reply.add_token(at)
        for sequence, reply in zip(sequences, replies, strict=True):
            reply.cached_tokens = self.cached_tokens.pop(sequence.seq_id)
        return replies


def read_request(text: str, tokenizer: Any) -> Request:
    """Tokenizes a chat or completions request body, as a server would."""
    body: Json = json.loads(text)
    if unknown := body.keys() - SAMPLING - OTHER_FIELDS:
        raise ValueError(f"an in-process engine takes no field {min(unknown)}")
    if "prompt" in body:
        ids = tokenizer.encode(body["prompt"])
    elif tokenizer.chat_template is None:
        raise ValueError("the model has no chat template; use --api completions")
    else:
        prompt = tokenizer.apply_chat_template(
            [
                {**message, "content": as_text(message.get("content"))}
                for message in body["messages"]
            ],
            tools=body.get("tools"),
            tokenize=False,
            add_generation_prompt=True,
            **body.get("chat_template_kwargs", {}),
        )
        ids = tokenizer.encode(prompt, add_special_tokens=False)
    length = body.get("max_tokens") or body["max_completion_tokens"]
    sampling = {key: body[key] for key in SAMPLING & body.keys()}
    return Request(ids, length, body.get("ignore_eos", False), sampling)


def as_text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        if any("text" not in part for part in content):
            raise ValueError("an in-process engine takes text alone")
        return "".join(part["text"] for part in content)
    return content or ""


def listen(source: TextIO, messages: queue.Queue[str | None], is_busy: threading.Event) -> None:
    """Queues loadline's messages. Once the pipe closes, ends this process and its children."""
    for line in source:
        messages.put(line)
    messages.put(None)
    time.sleep(0 if is_busy.is_set() else GRACE_S)
    if os.name == "posix" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def serve() -> None:
    # Engines and their workers print, so stdout is redirected. Only answers may reach the pipe.
    answers, source = os.fdopen(os.dup(1), "w"), os.fdopen(os.dup(0), encoding="utf-8")
    os.dup2(2, 1)
    messages: queue.Queue[str | None] = queue.Queue()
    is_busy = threading.Event()
    threading.Thread(target=listen, args=(source, messages, is_busy), daemon=True).start()
    engine: Engine | None = None
    while (line := messages.get()) is not None:
        is_busy.set()
        answer: Json
        try:
            if engine is None:
                load = Load(**json.loads(line))
                engine = ENGINES[load.library](load)
                answer = {
                    "loaded": {"description": engine.description, "settings": engine.settings}
                }
            else:
                requests = [read_request(body, engine.tokenizer) for body in json.loads(line)]
                clock = Clock()
                replies = [asdict(reply) for reply in engine.generate(requests, clock)]
                answer = {"done": {"replies": replies, "seconds": clock.read()}}
        except Exception as error:
            traceback.print_exc()
            answer = {"error": f"{type(error).__name__}: {error}"}
        is_busy.clear()
        print(json.dumps(answer), file=answers, flush=True)


ENGINES: dict[str, Callable[[Load], Engine]] = {
    "transformers": Transformers,
    "vllm": Vllm,
    "minivllm": MiniVllm,
}

if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps([name for name in PACKAGES[sys.argv[1]] if find_spec(name) is None]))
    else:
        serve()
