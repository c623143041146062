import shutil

import httpx
import pytest
from harness.process import Process, wait_until
from harness.stack import free_port
from playwright.sync_api import expect

NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port};
        location /tools/python/ {{
            proxy_pass {upstream}/;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection $http_connection;
        }}
    }}
}}
"""


@pytest.fixture
def behind_nginx(stack):
    folder, port = stack.make_folder("nginx"), free_port()
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port, upstream=stack.url))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    nginx = Process([program, "-e", "stderr", "-c", folder / "nginx.conf"], folder / "nginx.log").start()
    try:
        wait_until((folder / "nginx.pid").exists, "nginx")
        yield f"http://127.0.0.1:{port}/tools/python"
    finally:
        nginx.discard()


def sign_out(tab):
    tab.page.get_by_label("More").click()
    tab.button("Sign out").click()
    expect_signed_out(tab)


def expect_signed_out(tab):
    expect(tab.page.get_by_role("heading")).to_have_text(["Sign in to kernelgate"])


def sign_in(tab, token):
    tab.page.get_by_label("Token").fill(token)
    tab.press("Enter")
    expect(tab.cells.first).to_be_visible()


def refuse_saves(tab):
    tab.page.route(
        "**/v1/notebooks/*",
        lambda route: route.abort() if route.request.method == "PUT" else route.continue_(),
    )


def test_the_browser_keeps_no_token(tab, token):
    assert "#" not in tab.page.url
    assert token not in tab.page.url + str(tab.page.context.storage_state())
    [cookie] = tab.page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")


def test_a_cookie_that_holds_a_token_is_cleared(visit, stack, token):
    tab = visit("about:blank")
    tab.page.context.add_cookies([{"name": "kernelgate_token", "value": token, "url": stack.url}])
    tab.page.goto(stack.url)
    expect_signed_out(tab)
    assert tab.page.context.cookies() == []


def test_signing_out_ends_every_tab_and_keeps_unsaved_text_for_its_user_alone(tab, stack, token, user):
    tab.run("print('private', 'output')")
    tab.wait_until_saved()
    refuse_saves(tab)
    tab.write("unsaved")
    other = tab.another(stack.url)
    sign_out(other)
    expect_signed_out(tab)
    assert "private output" not in tab.page.content()
    expect(tab.page.get_by_role("status")).to_contain_text("kept in this browser")
    tab.page.unroute_all()

    second_token = stack.make_token(f"{user}-2")["token"]
    sign_in(other, second_token)
    other.page.goto(tab.page.url)
    expect(other.page.get_by_role("alert")).to_contain_text("You have no notebook")
    expect_signed_out(tab)
    other.page.goto(stack.url)
    sign_out(other)
    assert stack.http_as(second_token).get("/v1/notebooks").json()["notebooks"] == []

    other.page.goto(f"{stack.url}/?token={token}")
    tab.expect_sources("print('private', 'output')", "unsaved")
    tab.wait_until_saved()


def test_changes_that_the_browser_cannot_keep_are_offered_as_a_file(tab, stack):
    refuse_saves(tab)
    tab.page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full') } }")
    tab.write("unsaved")
    sign_out(tab.another(stack.url))
    with tab.page.expect_download() as download:
        tab.button("Download the notebook").click()
    assert "unsaved" in download.value.path().read_text()


def test_a_sessions_page_keeps_typed_text_and_names_a_cut_upload(tab, stack, token, agent):
    watcher = tab.another(f"{stack.url}/?session={agent.create().name}")
    watcher.cells.last.locator(".cm-content").click()
    watcher.write("never ran")
    watcher.page.route("**/files/slow.txt", lambda route: None)
    with watcher.page.expect_file_chooser() as chooser:
        watcher.panel("Files").get_by_role("button", name="Upload").click()
    with watcher.page.expect_request("**/files/slow.txt"):
        chooser.value.set_files({"name": "slow.txt", "mimeType": "text/plain", "buffer": b"x"})
    sign_out(tab)
    expect(watcher.page.get_by_role("status")).to_contain_text(["kept in this browser", "slow.txt"])
    sign_in(watcher, token)
    watcher.expect_sources("never ran")


def test_an_output_shows_an_image_from_the_sessions_folder(tab):
    cell = tab.run(
        "from IPython.display import HTML\nfrom PIL import Image\n"
        "Image.new('RGB', (7, 7)).save('a.png')\nHTML('<img src=a.png>')"
    )
    expect(cell.locator(".outputs img")).to_have_js_property("naturalWidth", 7)


def test_only_another_tokens_link_signs_the_open_tabs_out(tab, stack, token):
    for address in (f"{stack.url}/?token={token}", f"{stack.url}/#proof=0123"):
        expect(tab.another(address).light).to_have_text("Connected")
    tab.expect_result("1 + 1", "2")
    tab.another(f"{stack.url}/?token={stack.make_token('someone-else')['token']}")
    expect_signed_out(tab)


def test_two_gateways_on_one_host_each_keep_their_sign_in(tab, stack):
    elsewhere = tab.another(f"{stack.add_gateway().url}/?token={stack.token}")
    expect(elsewhere.light).to_have_text("Connected")
    tab.page.reload()
    expect(tab.light).to_have_text("Connected")
    assert len(tab.page.context.cookies()) == 2


def test_the_form_signs_in_and_the_menu_signs_out(visit, stack, token):
    tab = visit(f"{stack.url}/?token=wrong")
    expect(tab.page.get_by_role("alert")).to_contain_text("The token in that link is wrong")
    assert tab.page.url == f"{stack.url}/"
    assert tab.serious_accessibility_findings() == []
    tab.page.get_by_label("Token").fill("also wrong")
    tab.press("Enter")
    expect(tab.page.get_by_role("alert")).to_contain_text("That token is wrong")
    tab.page.get_by_label("Token").fill(f" {token} ")
    tab.press("Enter")
    sign_out(tab)
    expect(tab.page.get_by_label("Token")).to_be_focused()
    assert tab.page.context.cookies() == []


def test_the_policy_lets_no_inline_script_run(tab):
    ran = tab.page.evaluate(
        """() => {
            document.head.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}));
            return window.ran === true;
        }"""
    )
    assert not ran


def test_another_site_cannot_sign_a_browser_in_or_out(stack, token):
    anonymous, foreign = stack.http_as(None), {"Origin": "https://example.org"}
    assert anonymous.post("/sign-in", json={"token": token}, headers=foreign).status_code == 403
    assert anonymous.delete("/sign-in", headers=foreign).status_code == 403


def test_an_image_cannot_sign_its_viewer_in_as_someone_else(tab, stack):
    address = f"{stack.url}/?token={stack.make_token('someone-else')['token']}"
    cookies = tab.page.context.cookies()
    with tab.page.expect_response(address) as response:
        tab.run(f"from IPython.display import HTML\nHTML('<img src={address}>')")
    assert response.value.status == 403
    assert tab.page.context.cookies() == cookies


def test_assets_are_served_with_or_without_gzip(stack):
    page = stack.http_as(None).get("/")
    script = page.text.split('<script type="module" src="')[1].split('"')[0]
    packed, plain = (
        httpx.get(f"{stack.url}/{script}", headers={"Accept-Encoding": encoding}, trust_env=False)
        for encoding in ("gzip", "identity")
    )
    assert packed.content == plain.content
    assert packed.num_bytes_downloaded < plain.num_bytes_downloaded / 2
    assert "immutable" in packed.headers["cache-control"]
    assert stack.http.get("/assets/missing.js").status_code == 404


def test_everything_works_under_a_prefix_behind_nginx(visit, behind_nginx, token):
    tab = visit(f"{behind_nginx}/?token={token}")
    cell = tab.run(
        "from IPython.display import *\nopen('made.txt', 'w').close()\n"
        "display(Math('x^2'), Javascript('element.append(6 * 7)'))"
    )
    expect(cell.locator(".katex")).to_be_visible()
    expect(cell.frame_locator("iframe").locator("div")).to_have_text("42")
    expect(tab.panel("Files").get_by_role("link")).to_contain_text("made.txt")
    tab.wait_until_saved()
    assert [cookie["path"] for cookie in tab.page.context.cookies()] == ["/tools/python"]
    assert [url for url in tab.requests if not url.startswith(f"{behind_nginx}/")] == []
