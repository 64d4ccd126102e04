import { eld as published } from 'eld/extrasmall';
import { expect, test } from 'vitest';
import { LOCALES } from '../../../common/language/locales/index.ts';
import { eld } from '../../../common/language/ngram-detector.ts';

const strings = (value) =>
  typeof value === 'string' ? [value] : Object.values(value ?? {}).flatMap(strings);

test("it scores text in every built-in language exactly as eld's own detector does", () => {
  const texts = [...strings([...LOCALES.values()]), "L'homme qu'il n'a pas vu d'ici", '中文的句子', ''];
  expect(texts.length).toBeGreaterThan(LOCALES.size);
  expect(eld.info().Languages).toEqual(published.info().Languages);
  const scores = (detector) => texts.map((text) => detector.detect(text).getScores());
  expect(scores(eld)).toEqual(scores(published));
});
