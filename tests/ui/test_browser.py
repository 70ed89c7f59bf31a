"""Contracts are built with the forms alone, saved, and must give on the command line what the page showed."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from casebook import command
from servers.browser import chromium

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)
pytestmark = pytest.mark.slow

CUSTOMERS = """\
name,age,email,country
Ana,34,ana@example.com,FR
Ben,old,ben@example.com,FR
Chloe,17,chloe@example.com,FR
Dev,16,dev@example.com,O'Land
Elif,41,elif.example.com,PT
Farid,29,farid@example.com,PT
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, served):
    opened = browser.new_page(viewport={"width": 1440, "height": 900})
    opened.set_default_timeout(20_000)
    faults = []
    opened.on("pageerror", faults.append)
    opened.on("request", lambda request: request.url.startswith((served.address, "blob:")) or faults.append(request))
    yield opened
    opened.close()
    assert not faults


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def field(within, label):
    return within.get_by_label(label, exact=True)


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def unfold(page, title):
    page.locator(".card-head", has=page.get_by_text(title, exact=True)).first.click()


def add(page, menu, choice):
    field(page, menu).select_option(choice)
    press(page, f"Add {menu.split()[-1]}")


def upload(within, button, name, text):
    with getattr(within, "page", within).expect_file_chooser() as asked:
        press(within, button)
    asked.value.set_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})


def start(page, served, files, button):
    served.write(files)
    page.goto(served.address)
    press(page, button)


def shows(page, valid, rejected):
    expect(page.locator(".box.valid text")).to_have_text(f"Valid {valid}")
    expect(page.locator(".box.rejected text")).to_have_text(f"Rejected {rejected}")


def save(page, name):
    press(page, "Save")
    field(page, "File name").fill(name)
    press(page.get_by_role("dialog"), "Save")
    expect(page.locator(".saved")).to_have_text("Saved")


def result_of(served, words):
    return json.loads(command(f"{words} --json", served.folder).out)


def test_expressions_types_and_patterns_route_rows(page, served):
    start(page, served, {"customers.csv": CUSTOMERS}, "Start blank on customers.csv")
    shows(page, 6, 0)
    unfold(page, "age")
    field(page, "Type").select_option("integer")
    shows(page, 5, 1)
    expect(page.locator("td.failing")).to_have_text(["old"])

    unfold(page, "email")
    field(page, "Pattern").press_sequentially(r"\w+@[a-z.]+")
    expect(field(page, "Pattern")).to_be_focused()
    for value, verdict in (("a@b.c", "matches"), ("a@b.c!", "no match")):
        field(page, "Try a value").fill(value)
        expect(page.locator(".tester .badge")).to_have_text(verdict)

    tab(page, "Steps")
    add(page, "New step", "check")
    field(page, "Column 1").select_option("age")
    field(page, "Operator 1").select_option("is at least")
    field(page, "Value 1").fill("18")
    press(page, "Add a condition")
    field(page, "Joined to condition 2").select_option("or")
    field(page, "Column 2").select_option("country")
    field(page, "Value 2").fill("O'Land")
    shows(page, 3, 3)
    press(page, "Edit as SQL")
    expect(page.get_by_role("textbox", name="Check")).to_have_value("\"age\" >= 18 or \"country\" = 'O''Land'")

    save(page, "customers.yaml")
    result = result_of(served, "run customers.yaml customers.csv --valid ok.csv")
    assert {check["id"]: check["failed"] for check in result["checks"] if check["failed"]} == {
        "age.type": 1,
        "email.pattern": 1,
        "check_1": 1,
        "gate": 3,
    }


def test_a_template_confirms_columns_and_forbids_nulls(page, served):
    files = {"template.csv": "id,amount,day,branch\n1,2.50,2025-01-31,x\n", "sales.csv": "id,amount,day\n7,,soon\n"}
    start(page, served, files, "Start blank on sales.csv")
    shows(page, 1, 0)
    tab(page, "Shape")
    field(page, "Template").select_option("template.csv")
    expect(field(page, "Confirm day")).to_be_checked()
    expect(field(page, "Confirm branch")).not_to_be_checked()
    expect(page.get_by_role("alert")).to_contain_text("day")
    field(page, "Confirm day").uncheck()
    field(page, "Allow nulls in amount").uncheck()
    expect(page.get_by_role("alert")).to_contain_text("amount")
    save(page, "sales.yaml")
    assert result_of(served, "check sales.yaml sales.csv")["status"] == "failed"

    field(page, "Allow nulls in amount").check()
    field(page, "Allow nulls in id").uncheck()
    expect(page.locator(".verdict .badge")).to_have_text("passed")
    page.keyboard.press("Control+s")
    expect(page.locator(".saved")).to_have_text("Saved")
    assert result_of(served, "check sales.yaml sales.csv")["status"] == "passed"


def test_an_uploaded_json_schema_is_viewed_given_a_mode_and_removed(page, served):
    records = '{"id": 1, "age": 20}\n{"id": 2, "age": "31"}\n{"id": 3, "age": 9}\n{"id": 4, "age": 50}\n'
    schema = '{"properties": {"id": {"type": "integer"}, "age": {"type": "integer", "minimum": 18}}}'
    start(page, served, {"staff.jsonl": records}, "Start blank on staff.jsonl")
    tab(page, "Shape")
    part = field(page, "JSON Schema")
    upload(part, "Upload", "staff.json", schema)
    shows(page, 2, 2)
    expect(page.locator("td.failing")).to_have_text(["31", "9"])
    press(part, "View")
    expect(page.locator("dialog pre")).to_have_text(schema)
    page.keyboard.press("Escape")
    field(part, "Mode").select_option("drift")
    shows(page, 3, 1)
    save(page, "staff.yaml")
    rows = result_of(served, "run staff.yaml staff.jsonl --valid ok.jsonl")["rows"]
    assert (rows["valid"], rows["rejected"], rows["flagged"]) == (3, 1, 1)
    press(part, "Remove")
    shows(page, 4, 0)


def test_a_flow_counts_errors_over_its_tables_under_context_keys(page, served):
    files = {"actuals.csv": "account,amount\n1,5\n2,\n3,\n4,1\n", "budget.csv": "account,amount\n1,5\n,6\n"}
    start(page, served, files, "New flow")
    press(page, "Save")
    expect(page.locator(".notices")).to_contain_text("Not saved: a flow needs at least one")

    for table, column, limit in (("actuals", "amount", "25%"), ("budget", "account", "60%")):
        add(page, "New table", f"{table}.csv")
        press(field(page, f"Table {table}"), "Edit rules")
        unfold(page, column)
        field(page, "Required").check()
        press(page, "Options of Required")
        field(page, "Action").select_option("count")
        field(page, "Fail above").fill(limit)
        expect(page.locator(".verdict .badge")).to_have_text("failed" if table == "actuals" else "warned")
        press(page, "Back to the flow")
    field(page, "Errors").fill("ValidationErrors")
    add(page, "New action", "stop")
    field(page, "Column 1").select_option("ValidationErrors")
    field(page, "Operator 1").select_option("is more than")
    field(page, "Value 1").fill("0")
    page.get_by_role("textbox", name="Stop").fill("Validation failed")
    save(page, "nightly.yaml")

    press(page, "Run")
    press(page, "Start")
    expect(page.locator("dialog")).to_contain_text("failed 1 error, 1 warning")
    result = result_of(served, "flow nightly.yaml")
    assert (result["context"]["ValidationErrors"], result["warnings"], result["stops"]) == (1, 1, ["Validation failed"])


def test_a_reject_is_corrected_and_replayed(page, served):
    files = {
        "bills.csv": "id,amount\n007,5\n008,-1\n009,1,5\n010,2\n",
        "bills.yaml": "columns:\n  amount: {type: integer, min: 0}\n",
    }
    start(page, served, files, "bills.yaml")
    press(page, "Run")
    press(page, "Start")
    press(page, "Fix rejects")
    field(page, "amount on line 3").fill("one")
    field(page, "Record on line 4").fill("009,15")
    press(page, "Replay 2 corrected rows")
    expect(page.locator(".reasons")).to_contain_text(["'one'"])
    field(page, "amount on line 3").fill("1")
    expect(field(page, "Send them to")).to_have_value("out/bills-corrected-2.csv")
    press(page, "Replay 1 corrected row")
    expect(page.get_by_text("Nothing left to fix")).to_be_visible()
    written = [(served.folder / f"out/bills-corrected{end}.csv").read_text() for end in ("", "-2")]
    assert written == ["id,amount\n009,15\n", "id,amount\n008,1\n"]
    tab(page, "Report")
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("bills")


def test_the_browser_is_handed_a_private_page_that_forwards_to_the_token(browser, tmp_path):
    line = [sys.executable, "-m", "rowgate", "ui", str(tmp_path)]
    environment = os.environ | {"BROWSER": "echo", "ROWGATE_HOME": str(tmp_path / "home")}
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, handed = (process.stdout.readline().split()[-1] for _ in range(2))
            assert urlsplit(address).path.strip("/") not in handed
            private = Path(urlsplit(handed).path).parent
            assert private.stat().st_mode & 0o077 == 0
            with browser.new_page() as opened:
                opened.goto(handed)
                expect(opened.get_by_text("Start from a sample of your data")).to_be_visible()
        finally:
            process.send_signal(signal.SIGINT)
    assert not private.exists()


def test_what_the_suggested_rules_leave_open_is_asked_beside_the_forms(page, served):
    page.goto(served.address)
    upload(page, "Choose a sample", "days.csv", "id,billed\n1,01/03/2025\n2,02/04/2025\n")
    expect(page.locator(".note.warn")).to_contain_text("billed: day or month first?")
    press(page, "Mark as settled")
    expect(page.locator(".note.warn")).to_have_count(0)


def test_markup_in_cells_headers_and_names_is_text(page, served):
    markup = "<img src=x onerror=document.title=1>"
    page.goto(served.address)
    upload(page, "Choose a sample", "<b>rows.csv", f"<i>a,__proto__\n{markup},1\n<script>x</script>,2\n")
    expect(page.locator(".grid thead th")).to_have_text(["Line", "<i>a", "__proto__"])
    unfold(page, "<i>a")
    field(page, "Allowed values").fill(markup)
    page.keyboard.press("Enter")
    expect(page.locator("td.failing")).to_have_text("<script>x</script>")
    expect(page.locator(".reasons")).to_contain_text(markup)
    assert (page.locator("main :is(img, script, i, b)").count(), page.title()) == (0, "rowgate")


def test_yaml_and_forms_follow_each_other_and_a_change_on_disk_is_kept(page, served):
    text = "steps:\n  # Adults.\n  - filter: age <> '17'\n  - check: country = 'FR'\n"
    start(page, served, {"customers.csv": CUSTOMERS, "customers.yaml": text}, "customers.yaml")
    tab(page, "Steps")
    field(page, "Move step 1 down").press("Enter")
    moved = "steps:\n  - check: country = 'FR'\n  # Adults.\n  - filter: age <> '17'\n"
    source = page.get_by_role("textbox", name="YAML")
    expect(source).to_have_value(moved)
    press(page, "Remove step 1")
    shows(page, 5, 0)
    press(page, "Undo")
    expect(source).to_have_value(moved)

    source.fill(f"{moved}columns:\n  age: {{type: integer, min: x}}\n")
    tab(page, "Columns")
    unfold(page, "age")
    expect(field(page, "Minimum")).to_have_attribute("aria-invalid", "true")
    expect(field(page, "Mistakes")).to_contain_text("Line 6")
    source.fill("columns: [")
    expect(field(page, "Minimum")).to_be_disabled()

    source.fill(moved)
    served.write({"customers.yaml": "name: theirs\n"})
    press(page, "Save")
    press(page, "Save under this name")
    expect(page.locator(".saved")).to_have_text("Saved")
    assert [(served.folder / f"customers{end}.yaml").read_text() for end in ("", "-mine")] == ["name: theirs\n", moved]
    press(page, "Export")
    with page.expect_download() as download:
        page.get_by_role("button", name="rowgate YAML").click()
    assert download.value.path().read_text() == moved


def test_a_dropped_file_in_another_encoding_is_read_once_that_is_set(page, served):
    page.goto(served.address)
    expect(page.get_by_text("Start from a sample")).to_be_visible()
    files = page.evaluate_handle("""() => {
        const files = new DataTransfer();
        files.items.add(new File(["town\\nLi", new Uint8Array([0xe8]), "ge\\n"], "towns.csv"));
        return files;
    }""")
    page.dispatch_event("main", "drop", {"dataTransfer": files})
    expect(page.get_by_role("alert")).to_contain_text("encoding")
    tab(page, "Settings")
    press(page, "Read")
    field(page, "Encoding").fill("cp1252")
    expect(page.locator(".grid td")).to_have_text("Liège")


def test_every_kind_of_step_has_a_form(page, served):
    from rowgate.steps.step import MODULES

    start(page, served, {}, "New contract")
    tab(page, "Steps")
    for count, kind in enumerate(MODULES, 1):
        add(page, "New step", kind)
        expect(page.locator(".card")).to_have_count(count)
        expect(page.locator(".card.open :is(input, select, textarea):not([hidden])").first).to_be_visible()


def test_the_grid_says_when_its_rows_are_on_their_way(page, served):
    start(page, served, {"customers.csv": CUSTOMERS}, "Start blank on customers.csv")
    expect(page.locator(".grid tbody")).to_have_count(6)
    held = []
    page.route("**/api/rows", lambda route: held.append(route))
    with page.expect_request("**/api/rows"):
        tab(page, "Rejected")
    expect(page.get_by_text("Loading rows…")).to_have_css("opacity", "1")
    expect(page.locator(".grid")).to_have_css("opacity", "0.4")
    held[0].continue_()
    expect(page.get_by_text("No rejected rows")).to_be_visible()
    expect(page.get_by_text("Loading rows…")).to_have_count(0)


def test_a_refused_save_leads_to_the_step_which_then_takes_a_file_as_its_table(page, served):
    files = {"customers.csv": CUSTOMERS, "lists/EU countries.csv": "country\nFR\nPT\n"}
    start(page, served, files, "Start blank on customers.csv")
    tab(page, "Steps")
    add(page, "New step", "exists")
    tab(page, "Settings")
    press(page, "Save")
    add(page, "Match against a file", "lists/EU countries.csv")
    field(page, "By").fill("country")
    field(page, "By").press("Enter")
    shows(page, 5, 1)


def test_a_flows_new_table_takes_the_contract_of_its_name(page, served):
    start(page, served, {"customers.csv": CUSTOMERS, "customers.yaml": "columns: {age: integer}"}, "New flow")
    add(page, "New table", "customers.csv")
    save(page, "all.yaml")
    assert result_of(served, "flow all.yaml")["rows"]["rejected"] == 1


def test_a_field_keeps_the_focus_and_its_text_while_an_answer_redraws_the_form_around_it(page, served):
    start(page, served, {"customers.csv": CUSTOMERS, "eu.csv": "country\nFR\nPT\n"}, "Start blank on customers.csv")
    tab(page, "Steps")
    add(page, "New step", "exists")
    field(page, "By").wait_for()
    held = []
    page.route("**/api/edit", lambda route: held.append(route))
    with page.expect_request("**/api/edit"):
        add(page, "Match against a file", "eu.csv")
    field(page, "By").press_sequentially("coun")
    page.unroute("**/api/edit")  # lets the held request through
    expect(field(page, "Match against a file")).to_have_count(0)
    page.keyboard.type("try\n")
    shows(page, 5, 1)


def test_edits_that_outrun_their_answers_meet_the_items_that_were_clicked(page, served):
    steps = "steps: [{check: '1 = 1'}, {check: '2 = 2'}, {check: '3 = 3'}, {check: '4 = 4'}]"
    served.write({"c.yaml": steps})
    page.goto(f"{served.address}#file=c.yaml")
    tab(page, "Steps")
    page.route("**/api/edit", lambda route: None)
    for button in ("Remove step 1", "Remove step 2", "Remove step 2", "Move step 4 up"):
        press(page, button)
    page.unroute("**/api/edit")
    expect(page.locator(".card-summary")).to_have_text(["4 = 4", "3 = 3"])


def test_text_that_waits_in_a_box_is_saved_and_takes_no_focus_when_it_is_left(page, served):
    served.write({"c.yaml": "columns: {name: {}}"})
    page.goto(f"{served.address}#file=c.yaml")
    unfold(page, "name")
    field(page, "Add a column").fill("zip")
    field(page, "Allowed values").click()
    page.keyboard.type("abc")
    page.keyboard.press("Control+s")
    expect(page.get_by_text("Saved c.yaml")).to_be_visible()
    columns = yaml.safe_load((served.folder / "c.yaml").read_text())["columns"]
    assert (columns["name"], list(columns)) == ({"in": ["abc"]}, ["name", "zip"])
    expect(field(page, "Allowed values")).to_be_focused()


def test_the_focus_leaves_a_button_that_becomes_disabled_for_its_neighbour(page, served):
    served.write({"c.yaml": "columns: {name: {}}"})
    page.goto(f"{served.address}#file=c.yaml")
    page.locator("#yaml").fill("columns: {}")
    page.get_by_role("button", name="Undo").press("Enter")
    expect(page.locator("#yaml")).to_be_focused()
