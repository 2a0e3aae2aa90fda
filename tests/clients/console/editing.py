"""What a user does in the SQL editor."""

from playwright.sync_api import expect

from .using import button


class Editor:
    def __init__(self, page):
        self.page = page
        self.keyboard = page.keyboard
        self.sql = page.get_by_role("textbox", name="SQL")
        self.output = page.get_by_role("region", name="Output")
        self.schema = page.get_by_role("tree")
        self.cells = self.output.locator("td")
        self.state = self.output.locator(".output-summary .badge")
        self.suggestions = page.locator(".completion-label:visible")

    def write(self, text):
        """The cursor is left where the text has a `‸`, or else at its end."""
        before, _, after = text.partition("‸")
        self.sql.fill(before + after)
        offset = len(before.encode("utf-16-le")) // 2
        self.sql.evaluate("(input, at) => input.setSelectionRange(at, at)", offset)

    def run(self, text=None, keys="Control+Enter"):
        if text is not None:
            self.write(text)
        expect(button(self.page, "Run all")).to_be_enabled()
        self.sql.press(keys)

    def run_all(self, text):
        self.run(text, "Control+Shift+Enter")

    def expect_cells(self, *values):
        expect(self.cells).to_have_text(list(values))

    def item(self, name):
        return self.schema.get_by_role("treeitem", name=name, exact=True)

    def query_id(self):
        link = self.output.get_by_role("link", name="Plan and details")
        return link.get_attribute("href").removeprefix("#/queries/")
