const PATHS = {
  play: "M7 5v14l11-7z",
  playAll: "M4 6v12l8-6zM13 6v12l8-6z",
  stop: "M7 7h10v10H7z",
  restart: "M5 12a7 7 0 1 0 2.3-5.2L5 9M5 4v5h5",
  undo: "M9 5L4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  up: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  pencil: "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4",
  more: "M5 11.5v1M12 11.5v1M19 11.5v1",
  chevron: "M7 10l5 5 5-5",
  check: "M5 13l4 4 10-10",
  notebook: "M6 3h13v18H6zM4 8h4M4 12h4M4 16h4M11 8h5",
  sessions: "M3 12h4l3-7 4 14 3-7h4",
  folder: "M3 6h6l2 2h10v11H3z",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  newFile: "M6 3h8l5 5v13H6zM12.5 11v6M9.5 14h6",
  newFolder: "M3 6h6l2 2h10v11H3zM12 11v5M9.5 13.5h5",
  terminal: "M3 5h18v14H3zM7 10l3 2.5L7 15M13 15h4",
  variables: "M8 4C4 8 4 16 8 20M16 4c4 4 4 12 0 16M9.5 9l5 6M14.5 9l-5 6",
  outline: "M4 6h16M8 12h12M8 18h12",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  upload: "M12 15V4M7 9l5-5 5 5M5 16v4h14v-4",
  share: "M10 14l4-4M8 11l-2.5 2.5a3.5 3.5 0 0 0 5 5L13 16M16 13l2.5-2.5a3.5 3.5 0 0 0-5-5L11 8",
  keys: "M3 7h18v11H3zM7 11h.1M12 11h.1M17 11h.1M8 15h8",
  text: "M5 7V5h14v2M12 5v14M9 19h6",
  code: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  gate: "M5 20V10a7 7 0 0 1 14 0v10M10 11l3.5 3-3.5 3",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton(props: { icon: IconName; label: string; onClick(): void; tabIndex?: number }) {
  const { icon, label, ...rest } = props;
  return (
    <button type="button" class="quiet square" aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
