from hashlib import sha256

import pytest

from studio.core.chat_format import json_size
from studio.core.messages import BlobRef, FilePart, ImagePart, Message, TextPart
from studio.errors import StudioError
from studio.models.base import ModelError
from tests.support.provider import in_turn

IMAGE, DOCUMENT = b"\x89PNG", b"%PDF-1"
BLOBS = {sha256(data).hexdigest(): data for data in (IMAGE, DOCUMENT)}


def ref(data):
    return BlobRef(sha256(data).hexdigest(), len(data))


def with_attachments():
    image = ImagePart("image/png", "cat.png", ref(IMAGE))
    return Message("user", (TextPart("Look"), image, FilePart("application/pdf", "bill.pdf", ref(DOCUMENT))))


async def test_images_and_files_are_sent_as_data_and_read_once(ask, provider):
    read = []
    ask.read_blob = lambda digest: read.append(digest) or BLOBS[digest]
    provider.respond = in_turn("Seen", "Seen again")
    message = with_attachments()
    await ask(message)
    await ask(message)
    for request in provider.requests:
        assert request.messages[-1]["content"] == [
            {"type": "text", "text": "Look"},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw=="}},
            {"type": "file", "file": {"filename": "bill.pdf", "file_data": "data:application/pdf;base64,JVBERi0x"}},
        ]
    assert len(provider.requests) == 2
    assert read == list(BLOBS)


async def test_a_missing_blob_fails_the_call_before_any_request(ask_directly, provider):
    def read_blob(digest):
        raise StudioError("It is not in the history.")

    ask_directly.read_blob = read_blob
    with pytest.raises(ModelError, match=r"“cat\.png” cannot be sent\. It is not in the history\."):
        await ask_directly(with_attachments(), max_retries=2)
    assert provider.requests == []


def test_the_bytes_of_a_blob_do_not_count_toward_the_size_of_a_request():
    huge = Message("user", (ImagePart("image/png", "huge.png", BlobRef("0" * 64, 10**9)),))
    assert json_size([huge]) < 200
