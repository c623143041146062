// Paths in a folder tree. They are relative to its top, which is "".
export const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);
export const folderOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf("/")));
export const join = (folder: string, name: string): string => (folder ? `${folder}/${name}` : name);
export const isWithin = (path: string, folder: string): boolean =>
  !folder || path === folder || path.startsWith(`${folder}/`);

/** Where `path` is once `from` has been moved to `to`. */
export const afterMove = (path: string, from: string, to: string): string =>
  isWithin(path, from) ? to + path.slice(from.length) : path;

/** Without empty parts and dots. Undefined if `..` leads above the top. */
export function normalise(path: string): string | undefined {
  const parts: string[] = [];
  for (const part of path.split("/")) {
    if (part === ".." && parts.pop() === undefined) return undefined;
    if (!["", ".", ".."].includes(part)) parts.push(part);
  }
  return parts.join("/");
}
