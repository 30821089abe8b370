"""The providers that a model's name can start with: where each is, and the variables that configure it."""

from typing import Literal, NamedTuple

WireFormat = Literal["chat", "responses", "messages", "gemini", "converse"]
"""OpenAI's Chat Completions and Responses, Anthropic's Messages, Google's generateContent and Amazon's Converse."""


class Provider(NamedTuple):
    """A company that serves models."""

    address: str
    """Its usual address, in which `{region}` is filled in. Empty if each customer has their own."""
    hosts: str
    """A pattern for its own servers, which may be sent its usual key. Others in a cloud's domain are its customers'."""
    key_variable: str
    address_variable: str
    """The environment variable that stands in for `base_url`."""
    price_list: str
    """Its name in genai-prices."""
    region_variables: tuple[str, ...] = ()
    has_sign_in: bool = False
    """Whether it takes a cloud account's credentials in place of an API key."""


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1", r"(.+\.)?api\.openai\.com", "OPENAI_API_KEY", "OPENAI_BASE_URL", "openai"
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        r"(.+\.)?api\.anthropic\.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        "anthropic",
    ),
    "google": Provider(
        "https://generativelanguage.googleapis.com",
        r"(.+\.)?generativelanguage\.googleapis\.com",
        "GEMINI_API_KEY",
        "GOOGLE_GEMINI_BASE_URL",
        "google",
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        r"(.+\.)?openrouter\.ai",
        "OPENROUTER_API_KEY",
        "OPENROUTER_BASE_URL",
        "openrouter",
    ),
    "azure": Provider(
        "",
        r".+\.((openai|cognitiveservices|ai)\.azure\.(com|us|cn)|api\.cognitive\.microsoft\.com)",
        "AZURE_OPENAI_API_KEY",
        "AZURE_OPENAI_ENDPOINT",
        "azure",
        (),
        True,
    ),
    "bedrock": Provider(
        "https://bedrock-runtime.{region}.amazonaws.com",
        r"(vpce-[\w-]+\.)?bedrock-runtime(-fips)?\.[a-z]{2}(-[a-z]+)+-\d\.((vpce\.)?amazonaws\.com|api\.aws)",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "aws",
        ("AWS_REGION", "AWS_DEFAULT_REGION"),
        True,
    ),
    "vertex": Provider(
        "https://{region}-aiplatform.googleapis.com",
        r"([a-z0-9-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com",
        "GOOGLE_CLOUD_API_KEY",
        "GOOGLE_VERTEX_BASE_URL",
        "google",
        ("GOOGLE_CLOUD_LOCATION",),
        True,
    ),
}
VERTEX_MULTI_REGIONS = {
    "global": "https://aiplatform.googleapis.com",
    "us": "https://aiplatform.us.rep.googleapis.com",
    "eu": "https://aiplatform.eu.rep.googleapis.com",
}
"""Vertex's addresses for the locations that are not a single region."""


class Target(NamedTuple):
    """All that decides how a model's requests are written and its replies read."""

    provider: str
    name: str
    wire_format: WireFormat
    address: str = "http://127.0.0.1"
    region: str = ""
    project: str = ""
    is_openrouter: bool = False
    is_openai_or_azure: bool = False
    """Whether the server is run by OpenAI or Microsoft, and is not merely compatible with theirs."""
