"""A Kafka broker and a schema registry for the tests, both on loopback.

The broker is librdkafka's mock cluster, unless DRIFTDESK_TEST_BROKER has the HOST:PORT of a real
one. The registry follows Confluent's REST API.
"""

import base64
import ctypes
import io
import json
import re
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import confluent_kafka
import fastavro
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

START = int(datetime(2025, 3, 3, tzinfo=UTC).timestamp() * 1000)
MINUTE, HOUR = 60_000, 3_600_000


class MockBroker:
    """Python's client can start the mock cluster, but only its C interface can change topics."""

    def __init__(self):
        self._library = library = ctypes.CDLL(confluent_kafka.cimpl.__file__)
        for name in ("conf_new", "new", "mock_cluster_new"):
            getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        config, error = (
            ctypes.c_void_p(library.rd_kafka_conf_new()),
            ctypes.create_string_buffer(99),
        )
        library.rd_kafka_conf_set(config, b"log_level", b"0", error, ctypes.c_size_t(99))
        handle = ctypes.c_void_p(library.rd_kafka_new(0, config, error, ctypes.c_size_t(99)))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(handle, 1))
        self.address = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()

    def _call(self, name, *arguments):
        assert getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments) == 0

    def create(self, topic, partitions):
        self._call("topic_create", topic.encode(), partitions, 1)

    def delete(self, topic):
        self._call("topic_delete", topic.encode())

    def trim(self, topic, partition, offset):
        self._call("partition_delete_records", topic.encode(), partition, ctypes.c_int64(offset))

    def stop(self):
        self._call("broker_set_down", 1)

    def start(self):
        self._call("broker_set_up", 1)


class RealBroker:
    def __init__(self, address):
        self.address, self._admin = address, AdminClient({"bootstrap.servers": address})

    def create(self, topic, partitions):
        # The tests date their messages in the past, which retention would otherwise remove.
        new = NewTopic(topic, partitions, config={"retention.ms": "-1"})
        self._admin.create_topics([new], operation_timeout=30)[topic].result()

    def delete(self, topic):
        self._admin.delete_topics([topic], operation_timeout=30)[topic].result()

    def trim(self, topic, partition, offset):
        for done in self._admin.delete_records([TopicPartition(topic, partition, offset)]).values():
            done.result()


class Topic:
    def __init__(self, broker, partitions=3):
        self.broker, self.name = broker, f"orders-{uuid4().hex[:8]}"
        self.url = f"kafka://{broker.address}/{self.name}"
        self._create(partitions)

    def _create(self, partitions):
        self.broker.create(self.name, partitions)
        self.partitions, self.producer = partitions, self.client(Producer, **{"linger.ms": 1})

    def client(self, kind, **settings):
        return kind({"bootstrap.servers": self.broker.address, "log_level": 0} | settings)

    def make_again(self, partitions=None):
        self.broker.delete(self.name)
        self._create(partitions or self.partitions)

    def put(self, value, at=START, **more):
        """Queue one message. A dict goes as JSON, keyed by its id."""
        if isinstance(value, dict):
            more = {"key": str(value.get("id", "")) or None} | more
            value = json.dumps(value)
        self.producer.produce(self.name, value, timestamp=at or int(time.time() * 1000), **more)

    def send(self, values, at=START, step=1, **more):
        for number, value in enumerate(values):
            self.put(value, at and at + number * step, **more)
        assert self.producer.flush(30) == 0

    def read(self):
        """Every message, in its partition's order."""
        settings = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer, found, ended = self.client(Consumer, **settings), [], set()
        consumer.assign([TopicPartition(self.name, n, -2) for n in range(self.partitions)])
        while len(ended) < self.partitions:
            message = consumer.poll(30)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                ended.add(message.partition())
            else:
                found.append(message)
        consumer.close()
        return found

    def committed(self, group):
        consumer = self.client(Consumer, **{"group.id": group})
        places = [TopicPartition(self.name, n) for n in range(self.partitions)]
        offsets = [place.offset for place in consumer.committed(places, 30)]
        consumer.close()
        return offsets


class Registry:
    def __init__(self):
        self.schemas, self.subjects, self.status, self.password = {}, {}, None, None
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, answer = registry._answer(self.path, self.headers["Authorization"])
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def _answer(self, path, authorization):
        if self.status:
            return self.status, {"error_code": 50001, "message": "Error in the backend data store"}
        if self.password and authorization != f"Basic {base64.b64encode(self.password).decode()}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if schema := self.schemas.get(int(found[1])):
                return 200, schema
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions/(\w+)", path):
            if ids := self.subjects.get(found[1]):
                version = len(ids) if found[2] == "latest" else int(found[2])
                about = {"subject": found[1], "version": version, "id": ids[version - 1]}
                return 200, about | self.schemas[about["id"]]
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def register(self, schema, subject="orders-value", **more):
        """Return a function that writes a record with this schema, in the registry's framing."""
        id = len(self.schemas) + 1
        self.schemas[id] = {"schema": schema if isinstance(schema, str) else json.dumps(schema)}
        self.schemas[id] |= more
        self.subjects.setdefault(subject, []).append(id)
        frame = b"\0" + id.to_bytes(4)
        if "schemaType" in more:
            return lambda record: frame + json.dumps(record).encode()
        named = {}
        for other in more.get("references", ()):
            text = self.schemas[self.subjects[other["subject"]][other["version"] - 1]]["schema"]
            fastavro.parse_schema(json.loads(text), named)
        parsed = fastavro.parse_schema(schema, named)
        return lambda record: frame + plain_avro(parsed, record)

    def close(self):
        self.server.shutdown()
        self.server.server_close()


def plain_avro(schema, record):
    fastavro.schemaless_writer(written := io.BytesIO(), schema, record)
    return written.getvalue()


def record_schema(name="Order", **fields):
    """A field is given as its type, or as a tuple of that and its other attributes."""
    return {
        "type": "record",
        "name": name,
        "fields": [
            {"name": field}
            | ({"type": kind[0]} | kind[1] if isinstance(kind, tuple) else {"type": kind})
            for field, kind in fields.items()
        ],
    }
