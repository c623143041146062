// Packages that come without types.
declare module "anywidget" {
  export default function classes(base: object): object;
}
declare module "katex/contrib/auto-render" {
  export default function typeset(element: HTMLElement, options: object): void;
}
declare module "topojson-client" {
  export function feature(topology: unknown, object: unknown): object;
}
