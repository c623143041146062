// Addresses of files that are fetched only when needed. build.mjs fills them in.
declare const KATEX_STYLES: string;
declare const FRAME_ASSETS: Record<string, string>;

declare const WIDGET_STYLES: string;
