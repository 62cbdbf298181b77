"""`suggest`, against one company's provider."""

import json
import os

import pytest

from tests.support import skill_md, write_files
from tests.support.terminal import run_on_terminal

SKILLS = {
    "stripe-payments": "How we take payments with Stripe.",
    "redis-basics": "Cache data in Redis.",
    "terraform-style-guide": "Write modules for Terraform.",
    "react-best-practices": "Write components in React.",
    "react-native-animation": "Animate apps in React Native.",
    "migrate-to-django": "Move an application to Django.",
    "design-system": "Build pages from the components of @acme/ui.",
    "pytest": "Write tests with pytest.",
    "debug": "Debug a failure. Use it to debug anything.",
    "open-pr": "Open a pull request, or list those that are open.",
    "http": "Call services over HTTP.",
}
POM = "<project xmlns='urn:pom'><dependencies><dependency>{}</dependency></dependencies></project>"


@pytest.fixture(autouse=True)
def team(home, host):
    repository = host.repository("acme/skills")
    repository.commit({f"skills/{name}/SKILL.md": skill_md(name, text) for name, text in SKILLS.items()})
    home.ok("provider", "add", "team", repository.url)
    return repository


def npm(*names):
    return json.dumps({"dependencies": dict.fromkeys(names, "1")})


def suggested(home, files):
    write_files(home.cwd, files)
    return {result["name"]: result["reason"] for result in home.ok("suggest").data["results"]}


@pytest.mark.parametrize(
    ("file", "text", "dependency"),
    [
        ("apps/web/package.json", npm("@stripe/stripe-js", "stripe"), "stripe"),
        ("composer.json", '{"require": {"stripe/stripe-php": "1"}}', "stripe/stripe-php"),
        ("pyproject.toml", '[project]\ndependencies = ["Stripe[async]>=1"]', "Stripe"),
        ("pyproject.toml", '[dependency-groups]\ndev = ["stripe", {include-group = "a"}]', "stripe"),
        ("pyproject.toml", '[tool.poetry.group.dev.dependencies]\nstripe = "1"', "stripe"),
        ("requirements/base.txt", "-r other.txt\n# redis\nstripe==1 \\\n  --hash=sha256:0\n", "stripe"),
        ("requirements.txt", "stripe==1\r\n".encode("utf-16"), "stripe"),
        ("Pipfile", '[packages]\nstripe = "*"', "stripe"),
        ("Cargo.toml", '[workspace.dependencies]\npay = {package = "stripe-rs"}', "stripe-rs"),
        ("go.mod", "require github.com/stripe/stripe-go/v7 v7.0.0\n", "github.com/stripe/stripe-go/v7"),
        (
            "go.mod",
            "require (\n\tgithub.com/a/stripe v1\n\tredis.io/go v1 // indirect\n)",
            "github.com/a/stripe",
        ),
        ("pubspec.yaml", "dependencies:\n  stripe_sdk: ^1\n", "stripe_sdk"),
        ("Gemfile", "# gem 'redis'\ngem 'stripe', '~> 1'\n", "stripe"),
        ("build.gradle.kts", 'implementation("com.stripe:stripe-java:1")', "com.stripe:stripe-java"),
        ("gradle/libs.versions.toml", '[libraries]\npay = "com.stripe:stripe-java:1"', "com.stripe:stripe-java"),
        ("pom.xml", POM.format("<groupId>com.stripe</groupId><artifactId>pay</artifactId>"), "com.stripe:pay"),
        ("Shop.csproj", '<Project><PackageReference Include="Stripe.net"/></Project>', "Stripe.net"),
    ],
)
def test_each_ecosystem_gives_a_reason_with_the_file_and_the_dependency(home, file, text, dependency):
    assert suggested(home, {file: text}) == {"stripe-payments": f"{dependency} in {file}"}


def test_telltale_files_images_and_packages_that_a_description_names(home):
    files = {"infra/main.tf": "", "compose.yaml": "services: {a: {image: 'library/redis:7'}}"}
    assert suggested(home, files | {"package.json": npm("@acme/ui", "react"), "requirements.txt": "pytest"}) == {
        "terraform-style-guide": "terraform in infra/main.tf",
        "redis-basics": "redis in compose.yaml",
        "design-system": "@acme/ui in package.json",
        "react-best-practices": "react in package.json",
        "pytest": "pytest in requirements.txt",
    }


def test_ordinary_words_and_skills_for_other_projects_are_not_guessed_at(home):
    files = {"package.json": npm("debug", "open", "http", "@acme/logger"), "requirements.txt": "django"}
    assert suggested(home, files) == {}


def test_a_result_is_that_of_a_search_and_nothing_is_requested(home, host):
    write_files(home.cwd / "shop", {"package.json": npm("redis")})
    [found] = home.ok("search", "redis").data["results"]
    host.requests.clear()
    data = home.ok("suggest", "--project", "shop").data
    assert data == {"count": 1, "results": [found | {"matched": {}, "reason": "redis in package.json"}]}
    assert not host.requests


def test_what_is_installed_is_left_out_under_any_name(home):
    home.ok("add", "team:redis-basics", "--as", "cache")
    files = {".claude/skills/stripe-payments/SKILL.md": skill_md("stripe-payments")}
    assert list(suggested(home, files | {"package.json": npm("redis", "stripe", "react")})) == ["react-best-practices"]


def test_a_linked_skill_is_left_out(home, tmp_path):
    write_files(tmp_path / "redis-basics", {"SKILL.md": skill_md("redis-basics")})
    home.ok("link", str(tmp_path / "redis-basics"))
    assert list(suggested(home, {"package.json": npm("redis", "stripe")})) == ["stripe-payments"]


def test_files_that_are_not_the_projects_are_passed_over(home, tmp_path):
    write_files(tmp_path / "elsewhere", {"package.json": npm("redis")})
    os.symlink(tmp_path / "elsewhere", home.cwd / "linked")
    os.symlink(tmp_path / "elsewhere/package.json", home.cwd / "package.json")
    files = {f"{folder}/package.json": npm("redis") for folder in ("out", "node_modules/a", "tests/fixtures", "skill")}
    files |= {".gitignore": "out/\n*.tf\n", "main.tf": "", "skill/SKILL.md": "", "web/package.json": npm("stripe")}
    assert list(suggested(home, files)) == ["stripe-payments"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("package.json", "{"),
        ("package.json", "[" * 100_000),
        ("package.json", b"\xff\xff{}"),
        ("package.json", " " * 3_000_000 + "{}"),
        ("Cargo.toml", "[dependencies"),
        ("pubspec.yaml", "a: [b"),
        ("pom.xml", "<project>"),
    ],
    ids=["json", "deep", "encoding", "large", "toml", "yaml", "xml"],
)
def test_a_file_that_cannot_be_parsed_is_a_warning(home, file, text):
    write_files(home.cwd, {file: text, "Gemfile": "gem 'redis'"})
    result = home.ok("suggest")
    [warning] = result.warnings
    assert (file in warning, result.data["count"]) == (True, 1)


def test_there_are_at_most_ten(home, team):
    products = [f"Product{letter}" for letter in "abcdefghijkl"]
    team.commit({f"skills/{it}/SKILL.md": skill_md(it.lower(), f"Build on {it}.") for it in products})
    home.ok("cache", "refresh")
    assert len(suggested(home, {"package.json": npm(*products)})) == 10


def test_the_makers_skill_comes_first_and_a_driver_finds_it(home, host):
    repository = host.repository("redis/skills")
    repository.commit({"skills/redis-development/SKILL.md": skill_md("redis-development", "Build on Redis.")})
    home.ok("provider", "add", "redis", repository.url)
    assert list(suggested(home, {"package.json": npm("ioredis")})) == ["redis-development", "redis-basics"]


@pytest.mark.parametrize(("keys", "installed"), [("stripe \r", ["stripe-payments"]), ("\r", [])])
def test_a_terminal_offers_the_checklist_which_may_be_declined(user, keys, installed):
    user.write({"package.json": npm("redis", "stripe")})
    assert run_on_terminal(["suggest"], [("Add which skills?", keys)], env=user.home.env) == 0
    assert user.installed() == installed


def test_a_makers_skills_are_told_apart_by_language_and_by_product(home, host):
    skills = {
        "nimbus-sdk-python-usage": "Call Nimbus from Python.",
        "nimbus-sdk-js-usage": "Call Nimbus from JavaScript.",
        "nimbus-iam": "Grant roles in Nimbus.",
        "lakehouse-basics": "Query tables in Lakehouse.",
    }
    repository = host.repository("nimbus/skills")
    repository.commit({f"skills/{name}/SKILL.md": skill_md(name, text) for name, text in skills.items()})
    home.ok("provider", "add", "nimbus", repository.url)
    files = {"package.json": npm("@nimbus/lakehouse"), "main.tf": 'resource "nimbus_iam_role" "a" {}'}
    assert set(suggested(home, files)) == {
        "nimbus-sdk-js-usage",
        "nimbus-iam",
        "lakehouse-basics",
        "terraform-style-guide",
    }


NIMBUS = {
    "nimbus-cleanrooms": "Debug Nimbus Clean Rooms, with their roles and B2 policies.",
    "nimbus-gateway": "Set up the Nimbus Model Gateway, with limits for tokens, and add a Whisper back end.",
    "nimbus-speech-tools": "Transcribe in Nimbus with Whisper.",
    "securing-b2-buckets": "Secure the B2 buckets of Nimbus.",
    "oracle-models": "Call models with the Nimbus Gen AI SDK.",
    **{f"nimbus-part{letter}": "Run a part of Nimbus." for letter in "abcdefg"},
}


@pytest.mark.parametrize(
    ("dependency", "expected"),
    [
        ("nimbus-sdk-b2", ["securing-b2-buckets"]),
        ("@nimbus/whisper", ["nimbus-speech-tools"]),
        ("@nimbus/generative-ai", ["oracle-models"]),
        ("passport-nimbus-sso", []),
        ("signer-nimbus-v4", []),
    ],
)
def test_of_a_makers_many_skills_the_one_for_the_part_in_use_is_chosen(home, host, dependency, expected):
    repository = host.repository("nimbus/skills")
    repository.commit({f"skills/{name}/SKILL.md": skill_md(name, text) for name, text in NIMBUS.items()})
    home.ok("provider", "add", "nimbus", repository.url)
    assert list(suggested(home, {"package.json": npm(dependency)})) == expected


def test_a_makers_skill_for_any_task_beats_one_for_a_feature(home, host):
    skills = {"using-nimbus-state": "Turn on Nimbus State.", "nimbus-for-data-work": "Use it for any Nimbus task."}
    repository = host.repository("nimbus/skills")
    repository.commit({f"skills/{name}/SKILL.md": skill_md(name, text) for name, text in skills.items()})
    home.ok("provider", "add", "nimbus", repository.url)
    assert list(suggested(home, {"package.json": npm("nimbus")})) == ["nimbus-for-data-work"]


def test_a_name_alone_picks_none_of_a_collections_large_family(home, team):
    team.commit({f"skills/zoom-part{it}/SKILL.md": skill_md(f"zoom-part{it}", "Build on Zoom.") for it in "abcdefghij"})
    home.ok("cache", "refresh")
    assert list(suggested(home, {"package.json": npm("zoom", "redis")})) == ["redis-basics"]


def test_a_global_skill_is_left_out(home):
    home.ok("add", "team:redis-basics", "--global", "--agent", "claude")
    assert list(suggested(home, {"package.json": npm("redis", "stripe")})) == ["stripe-payments"]


def test_a_catalogs_entry_that_the_policy_refuses_is_left_out(home, host):
    entry = {"name": "kafka-basics", "description": "Stream with Kafka.", "url": host.repository("other/kafka").url}
    write_files(home.path, {"catalog.json": json.dumps({"skills": [entry]})})
    home.ok("provider", "add", "listed", str(home.path / "catalog.json"))
    assert list(suggested(home, {"package.json": npm("kafka", "redis")})) == ["kafka-basics", "redis-basics"]
    with (home.path / ".config/canarchy-skills/config.toml").open("a") as config:
        config.write(f'\n[policy]\ndeny = ["{entry["url"]}"]\n')
    assert list(suggested(home, {})) == ["redis-basics"]


def test_of_a_tools_many_skills_only_one_that_names_its_file_is_chosen(home, host):
    skills = {f"{tool}-part{letter}": "Run a part." for tool in ("bicep", "netlify") for letter in "abcdefghij"}
    skills["netlify-settings"] = "Write netlify.toml."
    repository = host.repository("clouds/skills")
    repository.commit({f"skills/{name}/SKILL.md": skill_md(name, text) for name, text in skills.items()})
    home.ok("provider", "add", "clouds", repository.url)
    assert list(suggested(home, {"main.bicep": "", "netlify.toml": ""})) == ["netlify-settings"]


def add_maker(home, host, maker, skills):
    repository = host.repository(f"{maker}/skills")
    repository.commit({f"skills/{name}/SKILL.md": skill_md(name, text) for name, text in skills.items()})
    home.ok("provider", "add", maker, repository.url)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("nimbus-for-data-work", "Build models. Use it for any Nimbus task."),
        ("nimbus-architecture-best-practices", "Lay out an application."),
        ("nimbus-onboarding", "Get to a first query."),
    ],
)
def test_a_general_skill_stands_for_a_large_family(home, host, name, text):
    add_maker(home, host, "nimbus", NIMBUS | {name: text})
    assert list(suggested(home, {"package.json": npm("nimbus")})) == [name]


def test_a_tool_that_is_written_without_a_capital_gets_its_general_skill(home, host):
    skills = {f"dbt-part{letter}": "Run a part of dbt." for letter in "abcdefghij"}
    add_maker(home, host, "dbt-labs", skills | {"dbt-for-data-teams": "Use it for any dbt work."})
    assert list(suggested(home, {"dbt_project.yml": ""})) == ["dbt-for-data-teams"]


def test_a_part_or_a_file_that_is_mentioned_in_passing_does_not_count(home, host):
    skills = {f"azure-part{letter}": "Run a part of Azure. It reads Cosmos and azure.yaml." for letter in "abcdefghij"}
    add_maker(home, host, "azure", skills | {"azure-prepare": "Write azure.yaml."})
    assert suggested(home, {"requirements.txt": "azure-cosmos"}) == {}
    assert list(suggested(home, {"azure.yaml": ""})) == ["azure-prepare"]


@pytest.mark.parametrize(
    "skills",
    [
        {"nimbus-deploy": "Put a site on Nimbus.", "nimbus-cli-with-tokens": "Nimbus: log in to Nimbus with Nimbus."},
        {"nimbus-safe-sites": "Follow best practices on Nimbus.", "nimbus-logs": "Nimbus: read Nimbus logs in Nimbus."},
    ],
    ids=["shorter name", "general opening"],
)
def test_the_broader_skill_beats_one_that_repeats_the_products_name(home, host, skills):
    add_maker(home, host, "nimbus", skills)
    assert list(suggested(home, {"package.json": npm("nimbus")})) == [next(iter(skills))]


@pytest.mark.parametrize(
    ("package", "expected"),
    [("Beanie", "mongodb-connection"), ("aioboto3", "aws-sdk-usage"), ("boto3", "aws-sdk-usage")],
)
def test_a_package_whose_name_hides_its_product_gets_the_makers_skill(home, host, package, expected):
    add_maker(home, host, "mongodb", {"mongodb-connection": "Connect to MongoDB."})
    add_maker(home, host, "aws", {"aws-sdk-usage": "Call services of AWS."})
    assert suggested(home, {"requirements.txt": package}) == {expected: f"{package} in requirements.txt"}


def test_a_makers_skills_for_building_something_new_are_no_fallback(home, host):
    add_maker(home, host, "nimbus", dict.fromkeys(["building-bots-on-nimbus", "nimbus-bot-creator"], "Run on Nimbus."))
    assert suggested(home, {"package.json": npm("nimbus")}) == {}


def test_an_artifact_of_another_group_is_not_the_product_itself(home):
    assert suggested(home, {"build.gradle": 'implementation "org.paint:stripe:1"'}) == {}
