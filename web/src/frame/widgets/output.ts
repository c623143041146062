// The Output widget. The kernel fills it, so this only draws.
import { DOMWidgetModel, DOMWidgetView } from "@jupyter-widgets/base";
import { isObject, type Json } from "../../api/protocol";
import { PLOTLY_TYPE } from "../../model/plotly";
import { emptyTerminal, terminalText, write } from "../../model/terminal";
import { appendedBy, appendOutput, widgetIn } from "../../model/widgets";
import { ansiToHtml } from "../../render/ansi";
import { chooseType, SCRIPT_TYPE, textOf } from "../../render/bundles";
import { imageUrl } from "../../render/html";
import { latexToHtml, markdownToHtml } from "../../render/markdown";
import { typesetMarked } from "./maths";

/** Sent to the element of an output that is taken away, so that a view in it can go too. */
export const REMOVED = "kernelgate-removed";

export class OutputModel extends DOMWidgetModel {
  override initialize(...given: Parameters<DOMWidgetModel["initialize"]>): void {
    super.initialize(...given);
    this.on("msg:custom", (content: unknown) => {
      const output = appendedBy(content);
      // Behind any update that came first and is still being applied.
      if (output)
        this.state_change = this.state_change.then(() =>
          this.set_state({ outputs: appendOutput(this.get("outputs"), output) } as never),
        );
    });
  }
}

function drawText(element: HTMLElement, text: string, kind = ""): void {
  element.className = `output-text ${kind}`;
  element.innerHTML = ansiToHtml(terminalText(write(emptyTerminal, text)));
}

async function drawBundle(element: HTMLElement, data: Json, metadata: Json): Promise<void> {
  const widget = widgetIn(data);
  const type = chooseType(data) ?? "text/plain";
  if (widget) return kernelgateHost.show({ widget }, element);
  if (type === PLOTLY_TYPE) return kernelgateHost.show({ plotly: data[type] }, element);
  const text = type === "application/json" ? JSON.stringify(data[type], null, 2) : textOf(data, type);
  if (type === SCRIPT_TYPE) return kernelgateHost.show({ script: text }, element);
  if (type === "text/html") return kernelgateHost.show({ html: text }, element);
  if (type === "text/markdown" || type === "text/latex") {
    element.innerHTML = (type === "text/latex" ? latexToHtml : markdownToHtml)(text);
    typesetMarked(element);
  } else if (type.startsWith("image/")) {
    const image = Object.assign(new Image(), {
      src: imageUrl(type, data[type]),
      alt: textOf(data, "text/plain"),
    });
    const width = isObject(metadata[type]) && Number(metadata[type].width);
    if (width) image.width = width;
    element.append(image);
  } else drawText(element, text);
}

function draw(element: HTMLElement, output: Json): void {
  if (output.output_type === "stream") drawText(element, textOf(output, "text"), `${output.name}`);
  else if (Array.isArray(output.traceback)) drawText(element, output.traceback.join("\n"), "stderr");
  else if (isObject(output.data))
    drawBundle(element, output.data, isObject(output.metadata) ? output.metadata : {}).catch((error) =>
      drawText(element, `${error}`, "stderr"),
    );
}

export class OutputView extends DOMWidgetView {
  private shown: Json[] = [];
  private isDue = false;

  override render(): void {
    this.luminoWidget.addClass("jupyter-widgets");
    this.luminoWidget.addClass("widget-output");
    this.listenTo(this.model, "change:outputs", this.drawSoon);
    // Views within it can be attached only once it is in the document.
    void this.displayed.then(() => this.drawChanged());
  }

  /** A flood of prints is drawn a few times a second. */
  private drawSoon(): void {
    if (!this.isDue) setTimeout(() => this.displayed.then(() => this.drawChanged()), 30);
    this.isDue = true;
  }

  private drawChanged(): void {
    this.isDue = false;
    const outputs: Json[] = this.model.get("outputs") ?? [];
    let kept = 0;
    const isSame = (one?: Json, other?: Json) =>
      one === other || JSON.stringify(one) === JSON.stringify(other);
    while (kept < outputs.length && isSame(outputs[kept], this.shown[kept])) kept += 1;
    // A new picture has no height until it is decoded, and the page must not jump meanwhile.
    this.el.style.paddingBottom = "0";
    const height = this.el.offsetHeight;
    for (const element of [...this.el.children].slice(kept)) {
      element.dispatchEvent(new Event(REMOVED));
      element.remove();
    }
    for (const output of outputs.slice(kept))
      draw(this.el.appendChild(document.createElement("div")), output);
    this.shown = outputs;
    const loading = [...this.el.querySelectorAll("img")].filter((image) => !image.complete);
    if (loading.length) this.el.style.paddingBottom = `${Math.max(0, height - this.el.offsetHeight)}px`;
    for (const image of loading)
      image.onload = image.onerror = () => this.el.style.removeProperty("padding-bottom");
  }
}
