"""Semantic search through the usual client libraries. Only the index's DDL differs from pgvector's.

The embeddings come from all-MiniLM-L6-v2, which the first run downloads from Hugging Face.
"""

import asyncio
import functools
import itertools

import django
import huggingface_hub
import numpy as np
import onnxruntime
import pgvector.django
import pgvector.psycopg
import pgvector.sqlalchemy
import sqlalchemy
import sqlalchemy.orm
import tokenizers
from django.contrib.postgres.indexes import PostgresIndex
from langchain_core.embeddings import Embeddings
from langchain_postgres import PGEngine, PGVectorStore
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import VectorStoreQuery
from llama_index.vector_stores.postgres import PGVectorStore as LlamaIndexStore

from manual import ROOT, examples
from neighbors import recall_among
from servers import assert_index_was_scanned
from tables import create_index

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384

SUBJECTS = ["doctor", "farmer", "pilot", "teacher", "child", "soldier", "chef", "judge", "sailor"]
ACTIONS = ["bought", "sold", "repaired", "lost", "painted", "stole", "washed", "hid", "dropped"]
THINGS = ["bicycle", "piano", "boat", "clock", "sofa", "camera", "ladder", "carpet", "kettle"]
SENTENCES = [
    f"The {subject} {action} a {thing}."
    for subject, action, thing in itertools.product(SUBJECTS, ACTIONS, THINGS)
]

# No word but the article is shared, so only the meaning can find it.
QUESTION = "A physician fixed a bike"
ANSWER = "The doctor repaired a bicycle."


@functools.cache
def model():
    onnxruntime.disable_telemetry_events()
    download = functools.partial(huggingface_hub.hf_hub_download, MODEL)
    tokenizer = tokenizers.Tokenizer.from_file(download("tokenizer.json"))
    tokenizer.padding = None
    return tokenizer.compile(), onnxruntime.InferenceSession(download("onnx/model.onnx"))


@functools.cache
def embed(text):
    """The mean of the tokens' vectors."""
    tokenizer, network = model()
    ids = np.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    return network.run(None, inputs)[0][0].mean(axis=0).tolist()


def assert_semantic_search(db, found):
    """`found` is what a client, now disconnected, got as the ten sentences nearest QUESTION."""
    embeddings = np.array([embed(sentence) for sentence in SENTENCES])
    positions = map(SENTENCES.index, found)
    assert found[0] == ANSWER
    assert len(found) == 10
    assert recall_among(embeddings, np.array(embed(QUESTION)), positions, 10, "cosine") >= 0.9
    assert_index_was_scanned(db)


def url(db, driver):
    return sqlalchemy.URL.create(
        f"postgresql+{driver}",
        username=db.info.user,
        database=db.info.dbname,
        query={"host": db.info.host, "port": str(db.info.port)},
    )


def test_psycopg(connect, db):
    with connect() as client:
        pgvector.psycopg.register_vector(client)
        client.execute(f"CREATE TABLE notes (body text, embedding vector({DIMENSIONS}))")
        client.execute("CREATE INDEX ann ON notes USING diskann (embedding vector_cosine_ops)")
        client.cursor().executemany(
            "INSERT INTO notes VALUES (%s, %s)", [(s, np.array(embed(s))) for s in SENTENCES]
        )
        rows = client.execute(
            "SELECT body FROM notes ORDER BY embedding <=> %s LIMIT %s",
            [np.array(embed(QUESTION)), 10],
            prepare=True,
        ).fetchall()
    assert_semantic_search(db, [body for (body,) in rows])


def test_sqlalchemy(db):
    class Note(sqlalchemy.orm.declarative_base()):
        __tablename__ = "notes"
        body = sqlalchemy.Column(sqlalchemy.Text, primary_key=True)
        embedding = sqlalchemy.Column(pgvector.sqlalchemy.Vector(DIMENSIONS))

    sqlalchemy.Index(
        "ann",
        Note.embedding,
        postgresql_using="diskann",
        postgresql_ops={"embedding": "vector_cosine_ops"},
    )
    engine = sqlalchemy.create_engine(url(db, "psycopg"))
    Note.metadata.create_all(engine)
    with sqlalchemy.orm.Session(engine) as session, session.begin():
        session.add_all(Note(body=s, embedding=embed(s)) for s in SENTENCES)
        distance = Note.embedding.cosine_distance(embed(QUESTION))
        found = session.scalars(sqlalchemy.select(Note.body).order_by(distance).limit(10)).all()
    engine.dispose()
    assert_semantic_search(db, found)


def test_django(db):
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": db.info.dbname,
        "USER": db.info.user,
        "HOST": db.info.host,
        "PORT": db.info.port,
    }
    django.conf.settings.configure(DATABASES={"default": database})
    django.setup()

    class DiskannIndex(PostgresIndex):
        suffix = "diskann"

    class Note(django.db.models.Model):
        body = django.db.models.TextField(primary_key=True)
        embedding = pgvector.django.VectorField(dimensions=DIMENSIONS)

        class Meta:
            app_label = "search"
            indexes = (
                DiskannIndex(name="ann", fields=["embedding"], opclasses=["vector_cosine_ops"]),
            )

    with django.db.connection.schema_editor() as editor:
        editor.create_model(Note)
    Note.objects.bulk_create(Note(body=s, embedding=embed(s)) for s in SENTENCES)
    nearest = Note.objects.order_by(pgvector.django.CosineDistance("embedding", embed(QUESTION)))
    found = [note.body for note in nearest[:10]]
    django.db.connection.close()
    assert_semantic_search(db, found)


def test_langchain(db):
    class MiniLM(Embeddings):
        def embed_query(self, text):
            return embed(text)

        def embed_documents(self, texts):
            return [embed(text) for text in texts]

    engine = PGEngine.from_connection_string(url(db, "psycopg"))
    engine.init_vectorstore_table("notes", DIMENSIONS)
    store = PGVectorStore.create_sync(engine, MiniLM(), "notes")
    store.add_texts(SENTENCES)
    exec(examples(ROOT / "docs/migrating.md", "python"), {"store": store})
    found = [document.page_content for document in store.similarity_search(QUESTION, k=10)]
    asyncio.run(engine.close())
    assert_semantic_search(db, found)


def test_llama_index(db):
    store = LlamaIndexStore(
        connection_string=url(db, "psycopg2"),
        async_connection_string=url(db, "asyncpg"),
        table_name="notes",
        embed_dim=DIMENSIONS,
    )
    store.add([TextNode(text=s, embedding=embed(s)) for s in SENTENCES])
    create_index(db, "embedding vector_cosine_ops", table="data_notes")
    result = store.query(VectorStoreQuery(query_embedding=embed(QUESTION), similarity_top_k=10))
    asyncio.run(store.close())
    assert_semantic_search(db, [node.text for node in result.nodes])
