import pandas as pd
import pytest

ENDPOINTS = ["acu_*", "chr_*", "dev_*", "dnt_*", "mgr_*"]


@pytest.mark.parametrize(
    ("name", "options", "rows", "columns"),
    [
        ("toxcast/tox21.csv.gz", {"response": "SR-*"}, 8014, 14),
        ("tables/mushrooms.csv", {"response": "type"}, 8124, 23),
        ("tables/titanic.csv", {"response": "Survived"}, 891, 12),
        ("tables/titanic3.xls", {"response": "survived"}, 1309, 14),
        ("tables/bank.csv", {}, 4521, 17),
        ("tables/audiology.arff", {"response": "class"}, 226, 70),
        ("tables/medical.arff", {"response": "Class-*"}, 978, 1494),
        ("tables/diagnosis.data", {"columns": "a,b,c,d,e,f,g,y"}, 120, 8),
        ("tables/sms-spam.tsv", {"columns": "y,sms", "text": "sms"}, 5574, 2),
    ],
)
def test_tables(data, loaded, name, options, rows, columns):
    result = loaded(data / name, **options)
    assert (result.dataset.rows, len(result.kinds) + len(result.left_out)) == (rows, columns)


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("chess.dat.gz", {"response": 1}, (3196, 75)),
        ("mushroom.dat.gz", {"response": [1, 2]}, (8124, 119)),
        ("groceries.csv", {"response": "whole milk", "format": "baskets"}, (9835, 169)),
    ],
)
def test_baskets(data, loaded, name, options, shape):
    result = loaded(data / "baskets" / name, **options)
    assert (result.dataset.rows, len(result.names)) == shape


def test_titanic_agrees_with_pandas(data, loaded):
    frame = pd.read_csv(data / "tables/titanic.csv")
    result = loaded(data / "tables/titanic.csv", response="Survived")
    assert (
        result.values["Age>28"] == (frame.Age > 28).astype(int).mask(frame.Age.isna(), -1).tolist()
    )
    assert result.values["Pclass=3"] == (frame.Pclass == 3).tolist()
    assert list(result.left_out) == ["PassengerId", "Name", "Ticket", "Cabin"]


def test_joined_workbooks_equal_the_joined_file(data, loaded):
    ready = loaded(data / "toxcast/joined.csv.gz", response=ENDPOINTS)
    joined = loaded(
        data / "toxcast/assays.xlsx",
        join=data / "toxcast/endpoints.xls",
        on="ID",
        response=ENDPOINTS,
        type=dict.fromkeys(ENDPOINTS, "binary"),
    )
    assert joined.roles == ready.roles
    assert sorted(zip(*joined.values.values())) == sorted(zip(*ready.values.values()))
