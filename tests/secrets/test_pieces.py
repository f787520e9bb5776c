import json
import random

import pytest

from studio.secrets.keys import Secrets
from studio.secrets.pieces import mask_pieces

KEY = "sk-abcdefghijklmnopqrstuvwxyz123456"
ODD_KEY = 'tok"en\\0123456789é-abcdefghij'
WORDS = [KEY, KEY[:20], ODD_KEY, json.dumps(ODD_KEY), "postgres://postgres:postgres@db", "password=postgres"]
WORDS += ["postgres", " ", "\\", '"', "\n", "\x01", "\\u", "é😀", "x" * 40]


@pytest.fixture
def secrets(tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}\nDB_PASSWORD=postgres\n")
    secrets = Secrets(tmp_path)
    secrets.hide("TOKEN", ODD_KEY)
    return secrets


def words(chance, count):
    return "".join(chance.choices(WORDS, k=count))


def in_pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@pytest.mark.parametrize("seed", range(10))
def test_text_is_masked_in_pieces_as_it_is_whole(secrets, seed):
    chance = random.Random(seed)
    text = words(chance, 500)
    masked = list(mask_pieces(in_pieces(text, chance.randint(50, 900)), secrets, is_text=True))
    assert "".join(masked) == secrets.mask(text) != text
    assert max(map(len, masked)) < 2000


@pytest.mark.parametrize("seed", range(10))
def test_json_is_masked_in_pieces_as_it_is_whole(secrets, seed):
    chance = random.Random(seed)
    rows = [{"password": "postgres", "n": 1, "text": words(chance, chance.choice([0, 2, 200]))} for _ in range(12)]
    text = json.dumps(rows, ensure_ascii=False, separators=(",", ":"))
    masked = list(mask_pieces(in_pieces(text, chance.randint(50, 900)), secrets, is_text=False))
    assert "".join(masked) == secrets.mask_json(text.encode()).decode() != text
    assert max(map(len, masked)) < 2000
