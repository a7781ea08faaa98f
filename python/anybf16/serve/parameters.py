"""The parameters of OpenAI's two kinds of request. Any that is not here is refused."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from anybf16.serve.errors import ApiError

type Count = Annotated[int, Field(ge=0, lt=2**63)]
type Alternatives = Annotated[int, Field(ge=0, le=20)]
type Penalty = Annotated[float, Field(ge=-2, le=2)]
# Text that may be the start of a stop string is searched again with each token.
type StopString = Annotated[str, Field(min_length=1, max_length=1000)]

# Parameters that we lack, with the value that asks for nothing. Clients send these unasked.
_IDLE_VALUES: dict[str, Any] = {
    "annotations": [],
    "best_of": 1,
    "include_obfuscation": False,
    "logit_bias": {},
    "modalities": ["text"],
    "store": False,
    "suffix": "",
    "tool_calls": [],
    "tool_choice": "none",
    "tools": [],
}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_idle(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None and v != _IDLE_VALUES.get(k)}


class TextPart(_Strict):
    type: Literal["text"]
    text: str


class Message(_Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart]
    name: str | None = None

    def for_template(self) -> dict[str, str]:
        content = self.content
        return {
            "role": "system" if self.role == "developer" else self.role,
            "content": content if isinstance(content, str) else "\n".join(p.text for p in content),
        } | ({"name": self.name} if self.name else {})


class JsonSchema(_Strict):
    name: str = ""
    description: str = ""
    strict: bool = True
    """The schema is enforced either way."""
    definition: dict[str, Any] = Field(default_factory=dict, alias="schema")


class ResponseFormat(_Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError('json_schema and the type "json_schema" go together')
        return self

    @property
    def definition(self) -> dict[str, Any] | None:
        if self.json_schema is not None:
            return self.json_schema.definition
        return {"type": "object"} if self.type == "json_object" else None


class StreamOptions(_Strict):
    include_usage: bool = False


class Parameters(_Strict):
    """Those that both kinds have."""

    model: str | None = None
    n: int = Field(1, ge=1, le=128)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    presence_penalty: Penalty = 0
    frequency_penalty: Penalty = 0
    stop: StopString | Annotated[list[StopString], Field(max_length=16)] | None = None
    response_format: ResponseFormat = ResponseFormat(type="text")
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    user: str = ""
    """It is only a label, for OpenAI too."""

    # These are not OpenAI's, but other servers have them under the same names.
    top_k: Count = 0
    min_p: float = Field(0, ge=0, le=1)
    repetition_penalty: float | None = Field(None, gt=0)

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls.model_validate(from_json(body, allow_inf_nan=False))
        except ValidationError as error:
            # Of the forms that a value may take, the one that it came nearest to.
            worst = max(error.errors(), key=lambda e: len(e["loc"]))
            place = ".".join(str(part) for part in worst["loc"] if "[" not in str(part))
            problem = "is not supported" if worst["type"] == "extra_forbidden" else worst["msg"]
            raise ApiError(f"{place or 'the body'}: {problem}", param=place or None) from None
        except ValueError as error:
            raise ApiError(f"the body is not JSON: {error}") from None


class ChatParameters(Parameters):
    messages: list[Message] = Field(min_length=1)
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    logprobs: bool = False
    top_logprobs: Alternatives = 0
    chat_template_kwargs: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.top_logprobs and not self.logprobs:
            raise ValueError("top_logprobs needs logprobs")
        if len({self.max_tokens, self.max_completion_tokens} - {None}) > 1:
            raise ValueError("max_tokens and max_completion_tokens differ")
        return self


class CompletionParameters(Parameters):
    prompt: str | list[str] | list[Count] | list[list[Count]]
    max_tokens: Count = 16
    logprobs: Alternatives | None = None
    echo: bool = False

    @property
    def prompts(self) -> list[str | list[int]]:
        given: Any = self.prompt
        is_one = isinstance(given, str) or not given or isinstance(given[0], int)
        return [given] if is_one else list(given)
